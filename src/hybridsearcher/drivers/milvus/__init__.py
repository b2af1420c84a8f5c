"""Milvus 2.5 to 3.x, and Milvus Lite."""

from hybridsearcher.drivers.milvus.driver import MilvusDriver
from hybridsearcher.drivers.milvus.lite_driver import MilvusLiteDriver

__all__ = ["MilvusDriver", "MilvusLiteDriver"]
