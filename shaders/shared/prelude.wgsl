// Comes before every kernel. The planner supplies the parameters, the bindings with a function to read or write
// each, and `finish`, which takes a kernel's result through the fused element-wise operations and stores it.

// A thread handles WIDTH neighbouring values at a time.
const WIDTH = {{ width }}u;
{% if width == 4 %}
alias Value = vec4f;
alias Word = vec4u;
alias Mask = vec4<bool>;
{% else %}
alias Value = f32;
alias Word = u32;
alias Mask = bool;
{% endif %}

{% include "shared/divide.wgsl" %}
{% include "shared/functions.wgsl" %}
{% if calls_rare_functions is defined %}
{% include "shared/rare_functions.wgsl" %}
{% endif %}
{% if moves_pairs %}
{% include "shared/pairs.wgsl" %}
{% endif %}
{% if uses_half %}
{% include "shared/half.wgsl" %}
{% endif %}

// Workgroups are laid out in rows, as one dimension holds only 65,535 of them. A dispatch that was cut into parts
// starts at a later one.
fn group_index(group: vec3u) -> u32 {
    return params.first_group + group.y * params.grid_width + group.x;
}
