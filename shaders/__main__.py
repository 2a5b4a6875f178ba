"""Builds the SPIR-V that ships in the package. Run it after every change to a shader."""

from tensor_conformance.shaders._catalog import MANIFEST, SHIPPED, build

if __name__ == "__main__":
    build()
    print(f"built {len(SHIPPED)} shaders in {MANIFEST.parent}")
