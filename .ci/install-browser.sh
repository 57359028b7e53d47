# shellcheck shell=bash
# Installs the browser that the page tests drive. Sourced by .ci/run, as root.
if ! command -v chromium >/dev/null; then
    apt-get -qq -o DPkg::Lock::Timeout=600 update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install -y --no-install-recommends \
        chromium fonts-inter >/dev/null
fi
