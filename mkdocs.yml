site_name: neurojam
site_description: A test bench for the robustness of brain-computer interfaces
site_dir: build/site
use_directory_urls: false  # so that its links also work from files
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

theme:
  name: material
  font: false  # It would come from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [extra.css]
extra:
  generator: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/api]  # The hooks put the source there, under its installed name.
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_overloads: false
            docstring_options:  # A class of settings takes its fields as keywords.
              warn_unknown_params: false
              warn_missing_types: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_", "^__init__$"]

nav:
  - Home: index.md
  - Guide:
      - guide/install.md
      - guide/tour.md
      - guide/attacks.md
      - guide/spellers.md
      - guide/my-recording.md
      - guide/my-model.md
      - guide/importing.md
      - guide/my-amplifier.md
      - guide/audits.md
      - guide/publishing.md
      - guide/defences.md
      - guide/exporting.md
      - guide/substitutes.md
      - guide/images.md
      - guide/python.md
      - guide/deploying.md
  - glossary.md
  - threat-model.md
  - Results:
      - Overview: results/index.md
      - results/attacks.md
      - results/spellers.md
      - results/studies.md
      - results/defences.md
      - results/proofs.md
      - results/importing.md
      - results/exporting.md
      - results/substitutes.md
      - results/images.md
      - results/speed.md
      - results/reliability.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/http.md
      - reference/study.md
      - Registries: reference/registries.md
      - reference/methods.md
      - reference/audits.md
      - reference/statistics.md
      - reference/proofs.md
      - reference/recordings.md
      - reference/signal-quality.md
      - reference/imported-models.md
      - reference/outputs.md
      - reference/dashboard.md
      - reference/services.md
      - reference/formats.md
      - reference/limits.md
      - reference/platforms.md
  - contributing.md
