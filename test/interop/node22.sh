#!/usr/bin/env bash
# Prints the path of Node.js 22 or later. If the one on the PATH is older, it installs one under bin/.
set -euo pipefail
if (($(node --print 'parseInt(process.versions.node)') >= 22)); then
  command -v node
else
  "$(dirname "$0")/conda-program.sh" bin/node nodejs=22
fi
