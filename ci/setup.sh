# Shared by the scripts in this folder: Debian packages where they are missing, and a virtual environment.
# Source it from the repository's root.

fail() {
    printf '%s\n' "$@" >&2
    exit 2
}

# Succeeds if the package is installed, or what it provides is here by other means.
is_present() {
    case $1 in
        libvulkan1) "$python" -c 'import ctypes; ctypes.CDLL("libvulkan.so.1")' 2>/dev/null ;;
        mesa-vulkan-drivers) compgen -G '/usr/share/vulkan/icd.d/lvp_icd*.json' >/dev/null ;;
        vulkan-validationlayers) compgen -G '/usr/share/vulkan/explicit_layer.d/*khronos_validation.json' >/dev/null ;;
        chromium-common) [[ -f /usr/lib/chromium/vk_swiftshader_icd.json ]] ;;
        libdnnl-dev) [[ -f /usr/include/dnnl.h ]] ;;
        gcc-mingw-w64-x86-64-win32) command -v x86_64-w64-mingw32-gcc >/dev/null ;;
        wine64) [[ -x /usr/lib/wine/wine64 ]] ;;
        qemu-user) command -v qemu-aarch64 >/dev/null ;;
        gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc >/dev/null ;;
        libc6-dev-arm64-cross) [[ -f /usr/aarch64-linux-gnu/include/stdio.h ]] ;;
        spirv-tools) command -v spirv-opt >/dev/null ;;
        python3-venv) "$python" -c 'import ensurepip' 2>/dev/null ;;
        *) command -v "$1" >/dev/null ;;
    esac
}

# Returns 1, having said what to install, where it cannot install them itself.
install_packages() {
    local package missing=() as_root=()
    for package; do
        is_present "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    if command -v apt-get >/dev/null && command -v "${as_root[0]:-true}" >/dev/null; then
        echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
        "${as_root[@]}" apt-get update -qq || true # one dead source should not stop us
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null && return 0
    fi
    echo "Could not install these Debian packages. Install them, or your system's own: ${missing[*]}" >&2
    return 1
}

# make_environment FOLDER PIP_ARGUMENT...: installs into that virtual environment and puts it on the PATH.
make_environment() {
    local folder=$PWD/$1
    shift
    install_packages python3-venv || exit 2
    [[ -x $folder/bin/pip ]] || "$python" -m venv "$folder"
    echo "Installing tensor-conformance into ${folder#"$PWD/"}"
    rm -rf build/lib # setuptools would ship what is left there of files since removed
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
    export PATH=$folder/bin:$PATH
}

python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    fail "This needs Python 3.11 or newer. Set PYTHON to one if '$python' is not it."
