// Images cut into tiles, which are counted along the rows of each image in turn. Coordinates are (y, x).

const TILE = vec2({{ tile_size[0] }}u, {{ tile_size[1] }}u);

struct Tile {
    image: u32,
    corner: vec2u,
}

fn locate_tile(index: u32) -> Tile {
    let line = quotient(index, params.tiles_across);
    let image = quotient(line, params.tiles_down);
    return Tile(image, vec2(line - image * params.tiles_down.x, index - line * params.tiles_across.x) * TILE);
}
