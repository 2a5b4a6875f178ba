# Shared by the scripts that run real runtimes. Source it after ci/setup.sh.

command -v micromamba >/dev/null || fail "This needs micromamba, which fetches oneDNN, ggml and a recent lavapipe."

# from_conda FOLDER ARGUMENT...
from_conda() {
    [[ -d $1/lib ]] || micromamba create --quiet --yes --channel conda-forge --prefix "$@"
}

# install_runtimes FOLDER CONSTRAINTS PIP_ARGUMENT...: all that pip has, and the settings under which they run.
install_runtimes() {
    local folder=$1 constraints=$2
    shift 2
    install_packages libvulkan1 clang-19 g++ || exit 2
    make_environment "$folder" --constraint "$constraints" \
        '.[executorch,jax,mlx,mnn,ncnn,onnxruntime-webgpu,tinygrad,torch,tvm]' 'mlx[cpu]' "$@"
    # Its only other dependency is its telemetry.
    pip install --quiet --disable-pip-version-check --constraint "$constraints" --no-deps openvino
    from_conda "$PWD/.venv-mesa" mesa-lavapipe=26.2.3

    export VK_DRIVER_FILES=$PWD/.venv-mesa/share/vulkan/icd.d/lvp_icd.$(uname -m).json
    export GGML_VK_VISIBLE_DEVICES=0 # or ggml leaves out a software driver
    export CC=clang-19               # for tinygrad: Debian 12's default clang has no bfloat16
    export OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 # idle threads would spin
    unset PYTHONDONTWRITEBYTECODE
}
