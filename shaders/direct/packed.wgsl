// Where a 3x3 layer's weights lie once they are packed: in blocks of some output by some input channels, in the order
// in which a workgroup takes them. Each source has a whole number of chunks, and all padding is zero.

const BLOCK_OUTPUTS = {{ block.outputs }}u;
const BLOCK_INPUTS = {{ block.inputs }}u;
const BLOCK = BLOCK_OUTPUTS * BLOCK_INPUTS;

// The first tap's block. Those of the other taps follow it.
fn block_ix(output_block: u32, input_block: u32) -> u32 {
    return (input_block * output_blocks() + output_block) * {{ block.taps }}u * BLOCK;
}
