"""Milvus 2.5 to 3.x, and Milvus Lite."""

from hybridsearcher.drivers.milvus.driver import MilvusDriver, MilvusLiteDriver

__all__ = ["MilvusDriver", "MilvusLiteDriver"]
