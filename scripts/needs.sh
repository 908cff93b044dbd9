# shellcheck shell=bash
# Sourced by the scripts that fetch their own tools. They run as root, or as a user who has sudo.

# Ends a script that cannot run on this machine. scripts/test.sh reports the reason.
cannot_run() {
    echo "error: $*" >&2
    exit 77
}

has() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif has sudo; then
        sudo "$@"
    else
        cannot_run "this needs root, and there is no sudo: $*"
    fi
}

# Installs those of the named Debian packages that are missing.
apt_install() {
    local package missing=()
    has apt-get || cannot_run "there is no apt; install your system's equivalent of: $*"
    for package; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "installing ${missing[*]}" >&2
    apt_as_root update
    apt_as_root install --yes --no-install-recommends "${missing[@]}"
}

# Unpacks Debian packages into a folder. Installing them would start their services.
apt_unpack() (
    folder=$(realpath -m "$1")
    shift
    downloads=$(mktemp -d)
    trap 'rm -r "$downloads"' EXIT
    mkdir -p "$folder"
    cd "$downloads" || exit
    download=(apt-get -qq -o APT::Sandbox::User=root download "$@")
    # The lists may be missing, or name versions that the mirror has dropped.
    if ! "${download[@]}" 2>/dev/null; then
        apt_as_root update
        "${download[@]}"
    fi
    for deb in *.deb; do dpkg -x "$deb" "$folder"; done
)

apt_as_root() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

# Makes a virtual environment with these requirements, unless the folder already has just those.
python_tools() {
    local folder=$1
    shift
    [[ $(cat "$folder/requirements" 2>/dev/null) == "$*" ]] && return
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
    echo "$*" >"$folder/requirements"
}
