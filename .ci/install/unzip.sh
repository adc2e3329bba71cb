# shellcheck shell=bash
# Bundles must stay readable by unzip.
command -v unzip >/dev/null || apt_install unzip
