// More functions for fused element-wise code, with the same promises. Only kernels that call one get them.

// e^x - 1 as 2 t / (1 - t) with t = tanh(x / 2), which does not cancel near zero.
fn elu(x: Value) -> Value {
    let t = stable_tanh(0.5 * x);
    return select(2.0 * t / (1.0 + abs(t)), x, x > Value(0.0));
}

fn selu(x: Value) -> Value {
    return elu(x) * select(Value(1.7580993), Value(1.050701), x > Value(0.0));
}

fn mish(x: Value) -> Value {
    return x * stable_tanh(softplus(x));
}

fn relu6(x: Value) -> Value {
    return keep_nan(x, clamp(x, Value(0.0), Value(6.0)));
}

fn hard_sigmoid(x: Value) -> Value {
    return relu6(x + 3.0) / 6.0;
}

fn hard_swish(x: Value) -> Value {
    return x * hard_sigmoid(x);
}

// 1 - erf(|x|), by a Chebyshev fit whose relative error is 1.2e-7.
fn erf_tail(x: Value) -> Value {
    let z = min(abs(x), Value(12.0));
    let t = 2.0 / (2.0 + z);
    let high = 0.27886807 + t * (-1.135204 + t * (1.4885159 + t * (-0.82215223 + t * 0.17087277)));
    let fit = -1.2655122 + t * (1.0000237 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * high))));
    return t * exp(fit - z * z);
}

// Near zero the series avoids cancellation.
fn erf(x: Value) -> Value {
    let q = x * x;
    let series = 1.0 + q * (-1.0 / 3.0 + q * (0.1 + q * (-1.0 / 42.0 + q * (1.0 / 216.0 - q / 1320.0))));
    return keep_nan(x, select(sign(x) * (1.0 - erf_tail(x)), 1.1283792 * x * series, abs(x) < Value(0.5)));
}

fn gelu_erf(x: Value) -> Value {
    let tail = 0.5 * erf_tail(0.70710678 * x);
    return x * select(1.0 - tail, tail, x < Value(0.0));
}

// The built-ins are accurate only within a half turn of zero. A turn is taken off in three parts, of which the first
// two have so few bits that their multiples are exact. The clamps keep a compiler from adding the parts up first.
fn within_half_turn(x: Value) -> Value {
    let turns = round(x * 0.15915494);
    let coarse = clamp(x - turns * 6.28125, Value(-1e6), Value(1e6));
    let fine = clamp(coarse - turns * 0.0019350052, Value(-8.0), Value(8.0));
    return select(clamp(fine - turns * 3.019916e-7, Value(-4.0), Value(4.0)), x, abs(x) < Value(3.1416));
}

fn sine(x: Value) -> Value {
    return keep_nan(x, sin(within_half_turn(x)));
}

fn cosine(x: Value) -> Value {
    return keep_nan(x, cos(within_half_turn(x)));
}
