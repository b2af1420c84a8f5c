"""The stages of a search: bind, plan, rank, fuse, rerank, group, page, fields."""
