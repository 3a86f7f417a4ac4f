//! Operators on each value, reductions and products.

use super::constant::{Constant, Values};
use super::item::{Item, Live};
use super::step::{Operator, Step, unsupported};
use crate::Result;
use crate::nn::{self, Activation, Extent, Value};

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "Relu" | "Sigmoid" | "Tanh" | "Softplus" | "Softsign" | "Mish" | "HardSwish" | "HardSigmoid" | "Gelu"
        | "Swish" => unary,
        "LeakyRelu" | "PRelu" | "Elu" | "Celu" | "Selu" | "Clip" | "Abs" | "Sign" | "Exp" | "Log" | "Reciprocal" => {
            unary
        }
        "Erf" | "Sin" | "Cos" | "Round" | "IsNaN" | "IsInf" | "RandomNormalLike" => unary,
        "Neg" | "Sqrt" | "Floor" | "Ceil" | "Not" => |step| fold(step).unwrap_or_else(|| unary(step)),
        "Add" | "Sub" | "Mul" | "Div" | "Mod" | "Pow" | "Min" | "Max" | "Sum" | "Mean" | "Where" | "And" | "Or" => {
            combine
        }
        "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" => combine,
        "ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin" | "ReduceL1" | "ReduceL2" | "ReduceSumSquare" => reduce,
        "ReduceLogSumExp" | "ReduceProd" | "GlobalAveragePool" | "GlobalMaxPool" => reduce,
        "Softmax" | "LogSoftmax" => softmax,
        "ArgMax" | "ArgMin" | "TopK" => rank,
        "Gemm" => gemm,
        "MatMul" => matmul,
        "Cast" | "CastLike" => cast,
        _ => return None,
    })
}

fn unary<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, alpha) = (step.value(0)?, |default| step.float("alpha", default));
    let below_zero = |negative: Value<'n>| x.greater(0.0).select(x, negative);
    step.gives(match step.operator() {
        "Relu" => x.activate(Activation::Relu),
        "Sigmoid" => x.activate(Activation::Sigmoid),
        "Tanh" => x.activate(Activation::Tanh),
        "Softplus" => x.activate(Activation::Softplus),
        "Softsign" => x / (x.abs() + 1.0),
        "Mish" => x.activate(Activation::Mish),
        "HardSwish" => x.activate(Activation::HardSwish),
        "HardSigmoid" => (x * alpha(0.2) + step.float("beta", 0.5)).clamp(0.0, 1.0),
        "Gelu" => {
            x.activate(if step.text("approximate", "none") == "tanh" { Activation::Gelu } else { Activation::GeluErf })
        }
        "Swish" => x * (x * alpha(1.0)).activate(Activation::Sigmoid),
        "LeakyRelu" => below_zero(x * alpha(0.01)),
        "PRelu" => below_zero(x * step.weight(1)?.ok_or_else(|| unsupported("leaving out the slope"))?),
        "Elu" => below_zero(x.activate(Activation::Elu) * alpha(1.0)),
        "Celu" => (x / alpha(1.0)).activate(Activation::Elu) * alpha(1.0),
        "Selu" => below_zero(x.activate(Activation::Elu) * alpha(1.673_263_2)) * step.float("gamma", 1.050_701),
        "Clip" => {
            let bound = |index, name| match step.optional(index) {
                Some(_) => step.value(index).map(Some),
                None => Ok(step.attribute(name).map(|_| nn::Operand::beside(step.float(name, 0.0), x))),
            };
            let raised = bound(1, "min")?.map_or(x, |least| x.max(least));
            bound(2, "max")?.map_or(raised, |most| raised.min(most))
        }
        "Abs" => x.abs(),
        "Neg" => -x,
        "Sign" => x.sign(),
        "Exp" => x.exp(),
        "Log" => x.ln(),
        "Sqrt" => x.sqrt(),
        "Reciprocal" => 1.0 / x,
        "Erf" => x.erf(),
        "Sin" => x.sin(),
        "Cos" => x.cos(),
        "Floor" => x.floor(),
        "Ceil" => -(-x).floor(),
        "Round" => x.round(),
        "Not" => 1.0 - x,
        "IsNaN" => x.is_finite().select(0.0, 1.0 - x.abs().greater(1.0)),
        "IsInf" => x.is_finite().select(0.0, x.abs().greater(1.0)),
        // A variational model decodes its mean, and draws only while it trains.
        _ => {
            step.ignore(&["dtype", "seed"]);
            let draws = x.normal_like() * step.float("scale", 1.0);
            x.is_finite().select(0.0, 0.0).while_training(draws) + step.float("mean", 0.0)
        }
    })
}

fn combine<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    if let Some(folded) = fold(step) {
        return folded;
    }
    let lifted = (0..step.inputs.len().max(1))
        .map(|index| step.context.lift(step.item(index)?, false))
        .collect::<Result<Vec<_>>>()?;
    let values = Vec::from_iter(lifted.iter().map(|live| live.value));
    let all = |join: fn(Value<'n>, Value<'n>) -> Value<'n>| values[1..].iter().copied().fold(values[0], join);
    step.gives(match (step.operator(), &values[..]) {
        ("Div", _) if lifted[0].is_whole => return Err(unsupported("dividing indices")),
        ("Add" | "Sum", _) => all(|a, b| a + b),
        ("Mean", _) => all(|a, b| a + b) / values.len() as f32,
        ("Mul" | "And", _) => all(|a, b| a * b),
        ("Max" | "Or", _) => all(Value::max),
        ("Min", _) => all(Value::min),
        ("Sub", &[a, b]) => a - b,
        ("Div", &[a, b]) => a / b,
        ("Greater", &[a, b]) | ("Less", &[b, a]) => a.greater(b),
        ("LessOrEqual", &[a, b]) | ("GreaterOrEqual", &[b, a]) => 1.0 - a.greater(b),
        ("Equal", &[a, b]) => 1.0 - a.greater(b) - b.greater(a),
        ("Where", &[condition, yes, no]) => condition.select(yes, no),
        ("Pow", &[x, _]) => match step.floats(1)?[..] {
            [0.5] => x.sqrt(),
            [power] if power.fract() == 0.0 && (1.0..=8.0).contains(&power.abs()) => {
                let product = (1..power.abs() as usize).fold(x, |product, _| product * x);
                if power < 0.0 { 1.0 / product } else { product }
            }
            [power] if power.fract() != 0.0 => {
                x.select((x.select(x, 1.0).ln() * power).exp(), if power < 0.0 { f32::MAX } else { 0.0 })
            }
            _ => return Err(unsupported("this exponent")),
        },
        _ => return Err(unsupported("taking these inputs")),
    })
}

/// The result of an operator on each value, if all its inputs are known beforehand.
fn fold<'n>(step: &Step<'_, 'n>) -> Option<Result<Vec<Item<'n>>>> {
    let inputs: Vec<_> = step.inputs.iter().map(|input| input.as_ref()?.foldable()).collect::<Option<_>>()?;
    let (context, last) = (step.context, *inputs.last()?);
    let folded = || {
        let dims = inputs.iter().try_fold(last.clone(), |all, input| all.broadcast(&input.dims))?.dims;
        let sides = inputs.iter().map(|input| input.broadcast(&dims)).collect::<Result<Vec<_>>>()?;
        let (count, name, wrong) = (sides[0].count(), step.operator(), || unsupported("taking these constants"));
        let lists = sides.iter().map(|side| if let Values::Whole(list) = &side.values { Some(list) } else { None });
        let values = match lists.collect::<Option<Vec<_>>>() {
            Some(lists) => {
                let fmod = step.int("fmod", 0);
                let each = |at: usize| {
                    whole(name, &Vec::from_iter(lists.iter().map(|list| list[at].clone())), &|it| context.number(it))
                };
                Values::Whole((0..count).map(each).collect::<Option<_>>().filter(|_| fmod == 0).ok_or_else(wrong)?)
            }
            None => {
                let lists = sides.iter().map(|side| context.floats(side)).collect::<Result<Vec<_>>>()?;
                let each = |at: usize| real(name, &Vec::from_iter(lists.iter().map(|list| list[at])));
                Values::Floats((0..count).map(each).collect::<Option<_>>().ok_or_else(wrong)?)
            }
        };
        Ok(vec![Constant::new(dims, values)?.into()])
    };
    Some(folded())
}

/// Arithmetic stays a formula on the input's extents. `number` gives a formula's present value.
fn whole(name: &str, sides: &[Extent], number: &dyn Fn(&Extent) -> i64) -> Option<Extent> {
    let numbers = Vec::from_iter(sides.iter().map(number));
    let truth = |holds: bool| Some(Extent::Fixed(holds.into()));
    let formula = |operator| Some(sides[0].clone().combine(operator, sides[1].clone()));
    match (name, &numbers[..]) {
        ("Add", [_, _]) => formula(nn::op::Operator::Add),
        ("Sub", [_, _]) => formula(nn::op::Operator::Sub),
        ("Mul" | "And", [_, _]) => formula(nn::op::Operator::Mul),
        ("Min", [_, _]) => formula(nn::op::Operator::Min),
        ("Max" | "Or", [_, _]) => formula(nn::op::Operator::Max),
        ("Div", &[a, b]) if a >= 0 && b > 0 => formula(nn::op::Operator::Div),
        ("Div", &[a, b]) => a.checked_div(b).map(Extent::Fixed),
        ("Mod", &[_, b]) if b > 0 => Some(sides[0].clone() - formula(nn::op::Operator::Div)? * sides[1].clone()),
        ("Neg", [_]) => Some(Extent::Fixed(0) - sides[0].clone()),
        ("Where", &[condition, _, _]) => Some(sides[if condition == 0 { 2 } else { 1 }].clone()),
        ("Not", &[a]) => truth(a == 0),
        ("Equal", &[a, b]) => truth(a == b),
        ("Greater", &[a, b]) | ("Less", &[b, a]) => truth(a > b),
        ("GreaterOrEqual", &[a, b]) | ("LessOrEqual", &[b, a]) => truth(a >= b),
        _ => None,
    }
}

fn real(name: &str, sides: &[f32]) -> Option<f32> {
    Some(match (name, sides) {
        ("Add", &[a, b]) => a + b,
        ("Sub", &[a, b]) => a - b,
        ("Mul", &[a, b]) => a * b,
        ("Div", &[a, b]) => a / b,
        ("Pow", &[a, b]) => a.powf(b),
        ("Min", &[a, b]) => a.min(b),
        ("Max", &[a, b]) => a.max(b),
        ("Neg", &[a]) => -a,
        ("Sqrt", &[a]) => a.sqrt(),
        ("Floor", &[a]) => a.floor(),
        ("Ceil", &[a]) => a.ceil(),
        ("Equal", &[a, b]) => f32::from(a == b),
        ("Greater", &[a, b]) | ("Less", &[b, a]) => f32::from(a > b),
        ("Where", &[condition, yes, no]) => {
            if condition == 0.0 {
                no
            } else {
                yes
            }
        }
        _ => return None,
    })
}

/// Values stay 32-bit floats on the device, so only such casts pass as leave them as they are.
fn cast<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    step.ignore(&["saturate", "round_mode"]);
    let is_whole = |item: &Item| match item {
        Item::Constant(constant) => matches!(constant.values, Values::Whole(_)),
        Item::Live(live) => live.is_whole,
    };
    let (item, like) = (step.item(0)?, step.optional(1).map_or(1, |like| if is_whole(like) { 7 } else { 1 }));
    step.require(
        step.operator() == "Cast" || step.item(1)?.live().is_some() || item.live().is_none(),
        "casting to the type of a constant",
    )?;
    let convert = |constant: &Constant, values| Ok(vec![Constant::new(constant.dims.clone(), values)?.into()]);
    match (step.int("to", like), item) {
        (6 | 7, _) if is_whole(item) => Ok(vec![item.clone()]),
        (1 | 11, Item::Constant(constant)) if is_whole(item) => {
            convert(constant, Values::Floats(step.context.floats(constant)?))
        }
        (1 | 11, Item::Constant(_)) => Ok(vec![item.clone()]),
        (1 | 11, Item::Live(live)) => Ok(vec![Item::Live(Live { is_whole: false, ..*live })]),
        (to @ (6 | 7 | 9), Item::Constant(constant)) => {
            let number = |value: f32| Extent::Fixed(if to == 9 { (value != 0.0).into() } else { value as i64 });
            convert(constant, Values::Whole(step.context.floats(constant)?.into_iter().map(number).collect()))
        }
        (9, Item::Live(live)) => step.gives(live.value.select(1.0, 0.0)),
        (to, _) => Err(unsupported(&format!("casting to the data type {to}"))),
    }
}

/// Drops the `axes` of a `result`, unless the node keeps them.
fn squeezed<'n>(step: &Step<'_, 'n>, result: Item<'n>, axes: &[usize]) -> Result<Vec<Item<'n>>> {
    let kept =
        result.extents().into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, extent)| extent);
    step.context.scope.check()?;
    Ok(vec![if step.int("keepdims", 1) == 0 { step.context.reshape(&result, kept.collect())? } else { result }])
}

fn reduce<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (name, rank, is_idle) = (step.operator(), step.rank()?, step.int("noop_with_empty_axes", 0) != 0);
    let all = if is_idle { 0..0 } else { if name.starts_with("Global") { 2..rank } else { 0..rank } };
    let axes = step.axes("axes", 1, rank)?.filter(|axes| !axes.is_empty()).unwrap_or_else(|| all.collect());
    if let ("ReduceProd", Some(Constant { values: Values::Whole(values), .. }), [0]) =
        (name, step.item(0)?.foldable().filter(|_| rank == 1), &axes[..])
    {
        let mut product = Extent::Fixed(1);
        for value in values {
            product = product * value.clone();
            step.require(product.terms() <= nn::limits::TERMS, "a product of so many sizes")?;
        }
        return squeezed(step, Constant::list(vec![product]).into(), &axes);
    }
    let (x, over) = (step.value(0)?, || axes.iter().copied());
    let result = match name {
        "ReduceSum" => x.sum(over()),
        "ReduceMean" | "GlobalAveragePool" => x.mean(over()),
        "ReduceMax" | "GlobalMaxPool" => x.amax(over()),
        "ReduceMin" => -(-x).amax(over()),
        "ReduceL1" => x.abs().sum(over()),
        "ReduceSumSquare" => x.square().sum(over()),
        // The floor keeps the gradient of a vector of zeros finite.
        "ReduceL2" => x.square().sum(over()).max(f32::MIN_POSITIVE).sqrt(),
        "ReduceLogSumExp" => log_sum_exp(x, &axes),
        _ => return Err(unsupported("a product of the data")),
    };
    squeezed(step, step.gives(result)?.remove(0), &axes)
}

fn log_sum_exp<'n>(x: Value<'n>, axes: &[usize]) -> Value<'n> {
    let largest = x.amax(axes.iter().copied()).detach();
    (x - largest).exp().sum(axes.iter().copied()).ln() + largest
}

fn softmax<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, is_old) = (step.value(0)?, step.context.opset < 13);
    let first = step.axis(step.int("axis", if is_old { 1 } else { -1 }), x.rank())?;
    // Older operator sets take all later axes too.
    let axes = Vec::from_iter(first..if is_old { x.rank() } else { first + 1 });
    let shifted = x - x.amax(axes.clone()).detach();
    let (powers, is_plain) = (shifted.exp(), step.operator() == "Softmax");
    step.gives(if is_plain { powers / powers.sum(axes) } else { shifted - powers.sum(axes).ln() })
}

fn rank<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (x, is_top_k) = (step.value(0)?, step.operator() == "TopK");
    let axis = step.axis(step.int("axis", if is_top_k { -1 } else { 0 }), x.rank())?;
    step.require(step.int("select_last_index", 0) == 0, "taking the last of equal values")?;
    step.ignore(&["sorted"]);
    let count = step
        .list("k", 1)?
        .and_then(|list| list.first().map(|count| step.context.number(count)))
        .unwrap_or(step.int("k", 1));
    let signed = if step.operator() == "ArgMin" || step.int("largest", 1) == 0 { -x } else { x };
    let mut order = Vec::from_iter(0..x.rank());
    order.swap(axis, x.rank() - 1);
    let indices = signed.permute(order.clone()).top_k(count as usize).permute(order);
    let whole = Item::Live(Live {
        value: indices,
        is_whole: true,
        origin: None,
        ..step.first_with_rows().unwrap_or(Live::new(x))
    });
    if is_top_k {
        Ok([step.gives(x.gather(axis, indices))?, vec![whole]].concat())
    } else {
        squeezed(step, whole, &[axis])
    }
}

fn gemm<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let factor = |index, turn| {
        let factor = step.weight(index)?.ok_or_else(|| unsupported("leaving out a factor"))?;
        Result::Ok(if step.int(turn, 0) == 0 { factor } else { factor.transpose() })
    };
    let (product, beta) =
        (factor(0, "transA")?.matmul(factor(1, "transB")?) * step.float("alpha", 1.0), step.float("beta", 1.0));
    step.gives(step.weight(2)?.map_or(product, |bias| product + bias * beta))
}

fn matmul<'n>(step: &Step<'_, 'n>) -> Result<Vec<Item<'n>>> {
    let (Some(a), Some(b)) = (step.weight(0)?, step.weight(1)?) else {
        return Err(unsupported("leaving out a factor"));
    };
    step.require(a.rank() > 1, "a vector as the first factor")?;
    step.gives(match b.rank() {
        1 => a.matmul(b.reshape([b.size(0), 1])).reshape(a.extents().into_iter().take(a.rank() - 1)),
        _ => a.matmul(b),
    })
}
