"""The one analyser: it makes the terms that every engine stores, and compiles queries to the same terms."""
