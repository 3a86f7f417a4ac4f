//! The `autoenc` command: arguments in, library calls, text out.
//!
//! It is a module so that the Python package can hold it too. It prints, catches signals, and may end the process.

mod apply;
mod bench;
mod classify;
mod codes;
mod console;
mod devices;
mod episodes;
mod export;
mod fill;
mod images;
mod import;
mod inspect;
mod likelihood;
mod multitask;
mod options;
mod panics;
mod plot;
mod process;
mod recognise;
mod score;
mod search;
mod stream;
mod summary;
mod text;
mod train;

use std::ffi::OsString;

use crate::{Error, Result};
use clap::builder::Styles;
use clap::{CommandFactory, Parser, Subcommand};
use console::Console;
use options::Globals;
pub use options::open_device;
pub use process::quieting_variable;

/// Trains deep autoencoders on any GPU, and puts them to work.
#[derive(Parser)]
// Clap's own colours could not be told from escape sequences in the arguments that it quotes.
#[command(styles = Styles::plain())]
#[command(version, after_help = "Start with `autoenc train`, which needs no data of your own.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model, on your data or on the built-in sample
    Train(Box<train::Train>),
    /// Draw the losses, or other measures, of several runs on one plot
    Plot(plot::Plot),
    /// Write the code of each example
    Encode(apply::Encode),
    /// Write the output for each code
    Decode(apply::Decode),
    /// Write the output for each example
    Reconstruct(apply::Reconstruct),
    /// Draw new examples from a generative model
    Sample(apply::Sample),
    /// Turn a model's encoder into a classifier
    Finetune(Box<classify::Finetune>),
    /// Train several tasks at once, in models that share layers
    Multitask(Box<multitask::Multitask>),
    /// Follow new data in order: report where its error shifts, and keep learning
    Stream(stream::Stream),
    /// Predict the class of each example
    Classify(classify::Classify),
    /// Store the codes of some data, to be searched
    Index(search::Index),
    /// Find the indexed rows that are nearest to a file, a data set or typed text
    Search(search::Search),
    /// Rank examples by how unusual they are
    Score(score::Score),
    /// Write a table again with its empty cells filled
    Fill(fill::Fill),
    /// Measure a model's error, or a classifier's accuracy, on some data
    Evaluate(apply::Evaluate),
    /// Measure how well a model's codes tell classes apart from a few examples, or from descriptions
    FewShot(recognise::FewShot),
    /// Estimate the log-likelihood of data under an RBM or a deep belief network
    Likelihood(likelihood::Likelihood),
    /// Make a model of Open Image Denoise's weights, a diffusers folder, an ONNX file or PyTorch's weights
    Import(import::Import),
    /// Write a model as ONNX, or its decoder as a WGSL function
    Export(export::Export),
    /// Show the layers, shapes and sizes of a recipe or model, or list the built-in recipes
    Inspect(inspect::Inspect),
    /// Time training steps, inference or single kernels
    Bench(bench::Bench),
    /// Time the candidate tiles on this adapter, and keep the winners
    Tune(bench::Tune),
    /// List this machine's adapters, best first
    Devices,
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Arguments {
    /// Refuses the conflicts that clap cannot see.
    fn checked(self) -> Result<Self, clap::Error> {
        match &self.command {
            Command::Export(export) => export.check().map(|()| self),
            _ => Ok(self),
        }
    }
}

/// Runs the command, and gives its exit status. The first of `arguments` is the program's name.
///
/// # Safety
///
/// No other thread may be running, since it sets an environment variable.
pub unsafe fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // SAFETY: the caller promises the same.
    unsafe { process::prepare() };
    panics::silence();
    let Arguments { command, globals } = match Arguments::try_parse_from(arguments).and_then(Arguments::checked) {
        Ok(arguments) => arguments,
        Err(usage) => {
            console::usage(&usage);
            return usage.exit_code() as u8;
        }
    };
    let console = Console::new(&globals);
    match panics::catch(|| run(command, &globals, &console)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => {
            console.fail(&error);
            if matches!(error, Error::Interrupted) {
                return process::INTERRUPTED;
            }
        }
        Err(message) => console.crash(&message),
    }
    1
}

fn run(command: Command, globals: &Globals, console: &Console) -> Result<()> {
    match command {
        Command::Train(train) => train.run(globals, console),
        Command::Plot(plot) => plot.run(console),
        Command::Encode(encode) => encode.run(globals, console),
        Command::Decode(decode) => decode.run(globals, console),
        Command::Reconstruct(reconstruct) => reconstruct.run(globals, console),
        Command::Sample(sample) => sample.run(globals, console),
        Command::Finetune(finetune) => finetune.run(globals, console),
        Command::Multitask(multitask) => multitask.run(globals, console),
        Command::Stream(stream) => stream.run(globals, console),
        Command::Classify(classify) => classify.run(globals, console),
        Command::Index(index) => index.run(globals, console),
        Command::Search(search) => search.run(globals, console),
        Command::Score(score) => score.run(globals, console),
        Command::Fill(fill) => fill.run(globals, console),
        Command::Evaluate(evaluate) => evaluate.run(globals, console),
        Command::FewShot(few_shot) => few_shot.run(globals, console),
        Command::Likelihood(likelihood) => likelihood.run(globals, console),
        Command::Import(import) => import.run(console),
        Command::Export(export) => export.run(console),
        Command::Inspect(inspect) => inspect.run(console),
        Command::Bench(bench) => bench.run(globals, console),
        Command::Tune(tune) => tune.run(globals, console),
        Command::Devices => devices::run(console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "autoenc", &mut script);
            let script = String::from_utf8_lossy(&script);
            console.answer(&serde_json::json!({ "script": script }), &script)
        }
    }
}
