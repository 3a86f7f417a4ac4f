//! Fused kernels write variables in place. Every read must still see the old values, and the last write must stay.

use autoenc::Random;
use autoenc::gpu::Memory;
use autoenc::graph::{Graph, Region, Tensor};
use autoenc::plan::{Plan, Target};

use crate::device::gpu;
use crate::reference::Values;

const SQUARE: [usize; 2] = [4, 4];
const BUFFER_VALUES: usize = 40;

fn run(graph: &Graph, buffers: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let mut memory = Memory::new(&gpu());
    for (index, values) in buffers.iter().enumerate() {
        memory.declare(&index.to_string(), values.len()).unwrap();
        memory.write(&index.to_string(), &Vec::from_iter(values.iter().map(|&value| value as f32))).unwrap();
    }
    let program = memory.compile(graph).unwrap();
    memory.poison_scratch().unwrap();
    program.run().unwrap();
    let read = |index: usize| memory.read::<f32>(&index.to_string()).unwrap().into_iter().map(f64::from).collect();
    (0..buffers.len()).map(read).collect()
}

fn variable<'g>(graph: &'g Graph, buffer: usize, offset: usize, dims: &[usize]) -> Tensor<'g> {
    graph.variable(Region { buffer: buffer.to_string(), offset }, dims)
}

#[test]
fn swapping_shifting_and_transposing_in_place() {
    let graph = Graph::new();
    let [a, b] = [0, 1].map(|buffer| variable(&graph, buffer, 0, &[2]));
    a.assign(b);
    b.assign(a);
    variable(&graph, 2, 1, &[3]).assign(variable(&graph, 2, 0, &[3]) * 2.0);
    let matrix = variable(&graph, 3, 0, &[2, 2]);
    matrix.assign(matrix.transpose() + matrix.sum());
    let counting = vec![1.0, 2.0, 3.0, 4.0];
    assert_eq!(
        run(&graph, &[vec![1.0, 2.0], vec![3.0, 4.0], counting.clone(), counting]),
        [vec![3.0, 4.0], vec![1.0, 2.0], vec![1.0, 2.0, 4.0, 6.0], vec![11.0, 13.0, 12.0, 14.0]]
    );
}

#[test]
fn the_last_assignment_stays() {
    let graph = Graph::new();
    let x = variable(&graph, 0, 0, &[2]);
    // The value that is made first is assigned last.
    let (early, late) = (variable(&graph, 1, 0, &[2]) + 1.0, variable(&graph, 2, 0, &[3, 2]).sum_over_rows());
    x.assign(late);
    x.assign(early);
    assert_eq!(run(&graph, &[vec![0.0; 2], vec![1.0, 2.0], vec![9.0; 6]])[0], [2.0, 3.0]);
}

#[test]
fn one_value_goes_to_more_buffers_than_a_dispatch_binds() {
    let graph = Graph::new();
    (0..20).for_each(|buffer| variable(&graph, buffer, 0, &[2]).assign(graph.constant(5.0, [2])));
    assert_eq!(run(&graph, &vec![vec![0.0; 2]; 20]), vec![vec![5.0; 2]; 20]);
}

/// Builds a random graph that reads and assigns overlapping parts of `buffers`, and returns what they should become.
fn random_program(graph: &Graph, random: &mut Random, buffers: &[Vec<f64>], steps: usize) -> Vec<Vec<f64>> {
    let place = |random: &mut Random| (random.below(buffers.len()), [0, 0, 3, 16, 24][random.below(5)]);
    let read = |random: &mut Random, dims: &[usize]| {
        let (buffer, offset) = place(random);
        (variable(graph, buffer, offset, dims), Values::from_fn(dims, |at| buffers[buffer][offset + at]))
    };
    let mut made = vec![read(random, &SQUARE)];
    for _ in 0..steps {
        let (x, x_values) = made[made.len() - 1 - random.below(made.len().min(3))].clone();
        let (y, y_values) = match random.below(8) {
            0..3 => read(random, &SQUARE),
            3 => read(random, &[4]),
            4 => read(random, &[1]),
            _ => made[random.below(made.len())].clone(),
        };
        made.push(match random.below(9) {
            0..3 => (x + y, x_values.plus(&y_values)),
            3 => (x.min(y), x_values.zip(&y_values, f64::min)),
            4 => (x * y.sign(), x_values.zip(&y_values, |x, y| if y == 0.0 { 0.0 } else { x * y.signum() })),
            5 => (x.transpose(), x_values.transpose()),
            6 => (x + y.sign().sum(), x_values.plus(&y_values.map(|y| y.clamp(-1.0, 1.0)).sum())),
            7 => (x + x.sum_over_rows(), x_values.plus(&x_values.sum_over_rows())),
            _ => (x.max_each_row().stretch(4), x_values.fold_each_row(f64::max).stretch(4)),
        });
    }
    let mut wanted = buffers.to_vec();
    for (value, values) in [random.below(made.len()), random.below(made.len()), steps, steps / 2].map(|at| &made[at]) {
        let (buffer, offset) = place(random);
        variable(graph, buffer, offset, &SQUARE).assign(*value);
        wanted[buffer][offset..][..16].copy_from_slice(&values.data);
    }
    wanted
}

fn random_buffers(random: &mut Random, count: usize) -> Vec<Vec<f64>> {
    (0..count).map(|_| (0..BUFFER_VALUES).map(|_| random.below(19) as f64 - 9.0).collect()).collect()
}

#[test]
fn random_programs_over_overlapping_variables() {
    for seed in 0..20 {
        let (graph, mut random) = (Graph::new(), Random::new(seed, 0));
        let buffers = random_buffers(&mut random, 2);
        let wanted = random_program(&graph, &mut random, &buffers, 8);
        assert_eq!(run(&graph, &buffers), wanted, "seed {seed}:\n{}", Plan::new(&graph, gpu().target()).unwrap());
    }
}

#[test]
fn random_programs_over_many_buffers_stay_within_the_default_bindings() {
    for seed in 0..300 {
        let (graph, mut random) = (Graph::new(), Random::new(seed, 1));
        let buffers = random_buffers(&mut random, 7);
        random_program(&graph, &mut random, &buffers, 40);
        let plan = Plan::new(&graph, &Target::default()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(plan.dispatches.iter().all(|dispatch| dispatch.buffers.len() <= 8));
    }
}
