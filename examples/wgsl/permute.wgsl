// One invocation for each element of a dense output. Offsets and strides count 32-bit elements.
struct Dim {
    extent: u32,        // of the output
    source_stride: u32,
}

struct Geometry {
    count: u32,
    source_offset: u32,
    destination_offset: u32,
    rank: u32,
    dims: array<Dim>,   // the fastest first
}

@group(0) @binding(0) var<storage, read> geometry: Geometry;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    for (var element = id.x; element < geometry.count; element += groups.x * 64u) {
        var rest = element;
        var at = geometry.source_offset;
        for (var dim = 0u; dim < geometry.rank; dim++) {
            at += rest % geometry.dims[dim].extent * geometry.dims[dim].source_stride;
            rest /= geometry.dims[dim].extent;
        }
        destination[geometry.destination_offset + element] = source[at];
    }
}
