# Azurite, Microsoft's emulator of Azure Blob Storage.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

install_once azure with_npm azurite@3.35.0
export PATH="$TOOLS/azure/node_modules/.bin:$PATH"
