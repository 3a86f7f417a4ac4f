{# Puts the chunk of source `s` from channel `start` into workgroup memory, through `stage_quad`: `size` pixels that lie
   `spacing` apart, after `convert`. Neighbouring threads take neighbouring values. #}
{% macro stage(s, size, spacing, convert) %}
{% set pixels, quads = size[0] * size[1], chunk // 4 %}
{% set sharers, own_quads = (1, quads) if s.view == "Planar" else (quads, 1) %}
{% set turns = (pixels * sharers + threads - 1) // threads %}
{% set rounds = (turns * own_quads + 23) // 24 %}
{% set together = (turns + rounds - 1) // rounds %}
        // A thread loads up to 24 quads before it stores any, so that their waits overlap.
        for (var first_turn = 0u; first_turn < {{ turns }}u; first_turn += {{ together }}u) {
{% for i in range(together) %}
            let number_{{ i }} = (first_turn + {{ i }}u) * THREADS + local_ix;
            let pixel_{{ i }} = number_{{ i }} / {{ sharers }}u;
            let channel_{{ i }} = number_{{ i }} % {{ sharers }}u * 4u;
            let place_{{ i }} = vec2(pixel_{{ i }} / {{ size[1] }}u, pixel_{{ i }} % {{ size[1] }}u);
            let offset_{{ i }} = (vec2i(place_{{ i }}) - 1) * vec2({{ spacing[0] }}, {{ spacing[1] }});
{% for quad in range(own_quads) %}
            let quad_{{ i }}_{{ quad }} = {{ s.name }}_quad(tile.image, tile.corner, offset_{{ i }}, start + channel_{{ i }} + {{ 4 * quad }}u);
{% endfor %}
{% endfor %}
{% for i in range(together) %}
            if {{ "true" if rounds == 1 and not loop.last else "pixel_" ~ i ~ " < " ~ pixels ~ "u" }} {
{% for quad in range(own_quads) %}
                stage_quad(place_{{ i }}, channel_{{ i }} + {{ 4 * quad }}u, {{ convert }}(quad_{{ i }}_{{ quad }}));
{% endfor %}
            }
{% endfor %}
        }
{% endmacro %}
