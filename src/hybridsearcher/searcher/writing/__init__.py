"""Upserts, updates, replacements and deletes, on one pipeline of batches."""
