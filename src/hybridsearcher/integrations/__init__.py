"""Adapters for LangChain, LlamaIndex and Haystack. Each module needs the extra of its own name.

`jobs` lets an operation be written once for sync and async callers, and `bridge` maps documents to text and metadata.
"""
