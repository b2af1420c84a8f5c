site_name: hybridsearcher
site_dir: build/site
strict: true
use_directory_urls: false # So that the built site can be read from a folder.

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: teal }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal }

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            # `search` lists options that its signature takes as **options.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_", "^__(init|call)__$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false

nav:
  - index.md
  - tutorial.md
  - Guides: [guides/shop.md, guides/rag.md, guides/migration.md]
  - Searching and writing:
      [api.md, documents.md, text.md, results.md, fusion.md, models.md, evaluation.md, frameworks.md, reliability.md, cli.md]
  - Engines:
      - engines.md
      - engines/embedded.md
      - engines/opensearch.md
      - engines/elasticsearch.md
      - engines/lucene.md
      - engines/connecting.md
      - engines/milvus.md
      - engines/doris.md
      - engines/postgresql.md
  - Migration: [migration.md, migration-at-scale.md, migration-opensearch.md, compare.md]
  - Python reference:
      - reference/searcher.md
      - reference/values.md
      - reference/evaluation.md
      - reference/migration.md
      - reference/models.md
      - reference/frameworks.md
      - reference/drivers.md
  - Contributing: [architecture.md, drivers.md, testing.md, benchmarks.md]
  - glossary.md
