# Chromium, in which the report is opened.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

from_debian chromium
