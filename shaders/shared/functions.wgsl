// The functions that fused element-wise code calls. Each is finite for every finite input, and passes NaN on.

fn relu(x: Value) -> Value {
    return select(x, Value(0.0), (bitcast<Word>(x) - 0x80000000u) <= Word(0x7f800000u));
}

fn leaky_relu(x: Value) -> Value {
    return select(x, 0.01 * x, x < Value(0.0));
}

fn sigmoid(x: Value) -> Value {
    let tail = exp(-abs(x));
    return keep_nan(x, select(Value(1.0), tail, x < Value(0.0)) / (1.0 + tail));
}

// The built-in overflows on some drivers. Near zero the series avoids cancellation.
fn stable_tanh(x: Value) -> Value {
    let tail = exp(-2.0 * abs(x));
    let squared = x * x;
    let series = x * (1.0 + squared * (-1.0 / 3.0 + squared * (2.0 / 15.0 - squared * (17.0 / 315.0))));
    return keep_nan(x, select(sign(x) * (1.0 - tail) / (1.0 + tail), series, abs(x) < Value(0.2)));
}

fn gelu(x: Value) -> Value {
    let bounded = clamp(x, Value(-20.0), Value(20.0));
    return x * sigmoid(bounded * (1.5957692 + 0.07135482 * bounded * bounded));
}

fn silu(x: Value) -> Value {
    return x * sigmoid(x);
}

// ln(1 + t) as 2 atanh(t / (2 + t)), which keeps its precision for small t.
fn softplus(x: Value) -> Value {
    let tail = exp(-abs(x));
    let s = tail / (2.0 + tail);
    let q = s * s;
    let series = 1.0 + q * (1.0 / 3.0 + q * (0.2 + q * (1.0 / 7.0 + q * (1.0 / 9.0 + q * (1.0 / 11.0 + q / 13.0)))));
    return relu(x) + 2.0 * s * series;
}

// Drivers may fold floating-point tests for NaN away, so these look at the bits.
fn is_nan(x: Value) -> Mask {
    return (bitcast<Word>(x) & Word(0x7fffffffu)) > Word(0x7f800000u);
}

fn is_finite(x: Value) -> Value {
    return Value((bitcast<Word>(x) & Word(0x7fffffffu)) < Word(0x7f800000u));
}

fn keep_nan(x: Value, result: Value) -> Value {
    return select(result, x, is_nan(x));
}

// The bits of the nearest numbers with f16's precision, ties to even. It does not keep a NaN.
fn nearest_halves(bits: vec4u) -> vec4u {
    return (bits + 0xfffu + ((bits >> vec4(13u)) & vec4(1u))) & vec4(0xffffe000u);
}

// MurmurHash3's finaliser.
fn scramble(word: Word) -> Word {
    let first = (word ^ (word >> Word(16u))) * 0x85ebca6bu;
    let second = (first ^ (first >> Word(13u))) * 0xc2b2ae35u;
    return second ^ (second >> Word(16u));
}

fn hash(key: Word, counter: Word) -> Word {
    return scramble(key ^ scramble(counter + 0x9e3779b9u));
}

// The midpoints of 2^23 equal parts of [0, 1]: never 0 or 1, so a logarithm is safe.
fn random_uniform(key: Word, counter: Word) -> Value {
    return (Value(hash(key, counter) >> Word(9u)) + 0.5) / 8388608.0;
}
