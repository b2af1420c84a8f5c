"""Users' files: decoding text, reading rows, inferring a schema and turning rows into documents.

`DataFile` (in `data_file`) reads rows, and `dumps` unwraps those of other engines.
`Layout` (in `layout`) passes over them once to learn or check what each column holds, and then reads them as
documents. `schemas` turns what it learnt into a `Schema`, and back.

Below `Layout`: `groups` names the columns, `columns` guesses each one's kind from its `type_candidates`,
and `values`, `numbers` and `dates` read one value.
"""

from hybridsearcher.files.text import open_text

__all__ = ["open_text"]
