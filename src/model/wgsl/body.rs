//! Writes a function's statements. Each computes four values, in the engine's types and with its helpers.

use std::fmt::Write;

use crate::graph::Graph;
use crate::nn::op::{Arithmetic, Function, Op};
use crate::nn::{Placed, limits, lower};
use crate::plan::formula;
use crate::{Error, Result};

pub const ZERO: Scalar = Scalar::Number(0.0);

/// One value in the shader.
#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Number(f32),
    Lane(Vector, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Vector {
    Code(usize),
    Local(usize),
}

impl Scalar {
    /// A value of the function's argument.
    pub fn of_code(at: usize) -> Self {
        Self::Lane(Vector::Code(at / 4), at % 4)
    }
}

#[derive(Default)]
pub struct Body {
    text: String,
    /// What to say before the next statement.
    comment: Option<String>,
    locals: usize,
    arithmetic: usize,
}

impl Body {
    /// Heads the statements that follow, if any do.
    pub fn comment(&mut self, text: &str) {
        self.comment = Some(text.into());
    }

    /// An element-wise operation on lists of one length.
    pub fn map(&mut self, op: &Op, inputs: &[&[Scalar]]) -> Result<Vec<Scalar>> {
        // The engine's own formula, from the last node that the operation makes of stand-ins.
        let (graph, count) = (Graph::new(), inputs[0].len());
        let stand_ins = (0..inputs.len()).map(|at| Placed::plain(graph.variable(at.to_string().as_str(), [1])));
        lower(&graph, op, &Vec::from_iter(stand_ins), &|_| 0, true)?;
        let Some(op) = graph.contents()?.nodes.last().map(|node| node.op.clone()).filter(|op| op.is_elementwise())
        else {
            return Ok(inputs[0].to_vec());
        };
        self.spend(count)?;
        let mut result = Vec::new();
        for start in (0..count).step_by(4) {
            let mut operands = Vec::from_iter(inputs.iter().map(|input| input[start..count.min(start + 4)].to_vec()));
            if operands.iter().flatten().all(is_number) {
                operands[0] = self.at_run_time(&operands[0])?;
            }
            let texts = operands.iter().map(|operand| vector(&filled(operand)));
            result.extend(self.define(&formula(&op, &texts.collect::<Result<Vec<_>>>()?), operands[0].len()));
        }
        Ok(result)
    }

    /// An operation between each of `values` and one `other`.
    pub fn with(&mut self, values: &[Scalar], arithmetic: Arithmetic, other: Scalar) -> Result<Vec<Scalar>> {
        self.map(&Op::Binary(arithmetic), &[values, &vec![other; values.len()]])
    }

    /// Joins all `values` into one, by halves that keep whole vectors together.
    pub fn reduce(&mut self, arithmetic: Arithmetic, values: &[Scalar]) -> Result<Scalar> {
        let half = match values.len() {
            1 => return Ok(values[0]),
            count @ ..=4 => count.div_ceil(2),
            count => count.div_ceil(8) * 4,
        };
        let (first, second) = values.split_at(half);
        let joined = self.map(&Op::Binary(arithmetic), &[&first[..second.len()], second])?;
        self.reduce(arithmetic, &[&joined, &first[second.len()..]].concat())
    }

    pub fn softmax(&mut self, scores: &[Scalar]) -> Result<Vec<Scalar>> {
        self.comment("The chances of a column's categories");
        let most = self.reduce(Arithmetic::Max, scores)?;
        let shifted = self.with(scores, Arithmetic::Sub, most)?;
        let powers = self.map(&Op::Unary(Function::Exp), &[&shifted])?;
        let sum = self.reduce(Arithmetic::Add, &powers)?;
        self.with(&powers, Arithmetic::Div, sum)
    }

    /// `count` weighted sums of `inputs`, with `weight(output, input)`. Blocks of zeros are left out.
    pub fn product(
        &mut self,
        inputs: &[Scalar],
        count: usize,
        weight: impl Fn(usize, usize) -> Scalar,
    ) -> Result<Vec<Scalar>> {
        self.spend(inputs.len() * count)?;
        let mut vectors = Vec::new();
        for part in inputs.chunks(4) {
            vectors.push(if part.iter().all(is_number) { self.at_run_time(part)? } else { part.to_vec() });
        }
        let mut result = Vec::new();
        for start in (0..count).step_by(4) {
            let column =
                |input| [0, 1, 2, 3].map(|lane| if start + lane < count { weight(start + lane, input) } else { ZERO });
            let mut terms = Vec::new();
            for (first, x) in (0..).step_by(4).zip(&vectors) {
                let columns = Vec::from_iter((first..first + x.len()).flat_map(column));
                if columns.iter().any(|&weight| weight != ZERO) {
                    let kind = if x.len() == 1 { "vec4f".into() } else { format!("mat{}x4f", x.len()) };
                    let lines = columns.chunks(8).map(list).collect::<Result<Vec<_>>>()?;
                    terms.push(format!("{kind}({}) * {}", lines.join(",\n                "), vector(x)?));
                }
            }
            let sum =
                if terms.is_empty() { "vec4f()".into() } else { format!("\n        {}", terms.join(" +\n        ")) };
            result.extend(self.define(&sum, 4.min(count - start)));
        }
        Ok(result)
    }

    /// 1 where the output's texel is number `place` of `count` in its block, down (0) or across (1), and otherwise 0.
    /// `zoom` texels in a row count as one.
    pub fn is_at(&mut self, side: usize, zoom: usize, place: usize, count: usize) -> Scalar {
        let (axis, divided) = (["y", "x"][side], if zoom > 1 { format!(" / {zoom}u") } else { String::new() });
        self.define(&format!("vec4f(f32(texel.{axis}{divided} % {count}u == {place}u))"), 1)[0]
    }

    /// The whole text. The lanes beyond `output` are zeros.
    pub fn returning(self, output: &[Scalar]) -> Result<String> {
        let whole = |part: &[Scalar]| vector(&[part, &[ZERO; 4][part.len()..]].concat());
        let vectors = output.chunks(4).map(whole).collect::<Result<Vec<_>>>()?;
        Ok(format!("{}    return array<vec4f, {}>({});\n", self.text, vectors.len(), vectors.join(", ")))
    }

    /// The first `count` lanes of a new vector.
    fn define(&mut self, expression: &str, count: usize) -> Vec<Scalar> {
        let (local, space) = (self.locals, if expression.starts_with('\n') { "" } else { " " });
        self.text.extend(self.comment.take().map(|comment| format!("    // {comment}\n")));
        let _ = writeln!(self.text, "    let v{local} ={space}{expression};");
        self.locals += 1;
        (0..count).map(|lane| Scalar::Lane(Vector::Local(local), lane)).collect()
    }

    /// Numbers as a variable. Arithmetic on numbers alone is a constant expression, which must not overflow.
    fn at_run_time(&mut self, numbers: &[Scalar]) -> Result<Vec<Scalar>> {
        Ok(self.define(&vector(&filled(numbers))?, numbers.len()))
    }

    fn spend(&mut self, arithmetic: usize) -> Result<()> {
        self.arithmetic += arithmetic;
        if self.arithmetic > limits::SHADER_ARITHMETIC {
            return Err(Error::Limit(format!(
                "the decoder has taken {} multiply-adds and other steps so far, over the limit of {} for a shader's function",
                self.arithmetic,
                limits::SHADER_ARITHMETIC
            )));
        }
        Ok(())
    }
}

fn is_number(scalar: &Scalar) -> bool {
    matches!(scalar, Scalar::Number(_))
}

/// Four values that start with `values`. Nothing reads the results of the others.
fn filled(values: &[Scalar]) -> [Scalar; 4] {
    [0, 1, 2, 3].map(|lane| match values[0] {
        Scalar::Lane(vector, 0) if lane >= values.len() => Scalar::Lane(vector, lane),
        first => values.get(lane).copied().unwrap_or(first),
    })
}

/// An expression for one to four values.
fn vector(values: &[Scalar]) -> Result<String> {
    let lane_of = |value: &Scalar| match (*value, values[0]) {
        (Scalar::Lane(own, lane), Scalar::Lane(first, _)) if own == first => Some(&"xyzw"[lane..=lane]),
        _ => None,
    };
    Ok(match (values[0], values.iter().map(lane_of).collect::<Option<String>>()) {
        (Scalar::Lane(source, _), Some(lanes)) => {
            let swizzle = if lanes == "xyzw" { String::new() } else { format!(".{lanes}") };
            match source {
                Vector::Code(at) => format!("code[{at}]{swizzle}"),
                Vector::Local(at) => format!("v{at}{swizzle}"),
            }
        }
        (Scalar::Number(number), _) if values.len() == 1 => literal(number)?,
        (first, _) if values.iter().all(|&value| value == first) => {
            format!("vec{}f({})", values.len(), list(&[first])?)
        }
        _ => format!("vec{}f({})", values.len(), list(values)?),
    })
}

fn list(values: &[Scalar]) -> Result<String> {
    Ok(values.chunks(1).map(vector).collect::<Result<Vec<_>>>()?.join(", "))
}

fn literal(number: f32) -> Result<String> {
    match number.abs() {
        // Its shortest digits lie just beyond the type's range.
        f32::MAX => Ok(format!("{:?}", f64::from(number))),
        ..f32::MAX => Ok(format!("{number:?}")),
        _ => Err(Error::Model("the model holds a number beyond the range of 32-bit floats".into())),
    }
}
