//! naga validates the shader variants of many targets and translates them, including those that no adapter here runs.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use autoenc::graph::Graph;
use autoenc::plan::{InnerLoop, Method, Plan, Shader, Target, TensorCores};
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use crate::kernels::case::Case;
use crate::kernels::products::{Extents, FORMS, product_of, tiles};
use crate::kernels::{axes, batches, resampling, sparse, stencils, values};

/// Every adapter that has the type can also unpack it from words.
const F16: Capabilities = Capabilities::SHADER_FLOAT16.union(Capabilities::SHADER_FLOAT16_IN_FLOAT32);

fn software() -> Target {
    Target { inner_loop: InnerLoop::Broadcast, is_software: true, moves_pairs: true, ..Target::default() }
}

fn with_matrix_units(side: usize, subgroup_size: usize) -> Target {
    let inner_loop = InnerLoop::Cooperative(TensorCores { side, subgroup_size, widest_subgroup: subgroup_size });
    Target {
        inner_loop,
        stores_half: true,
        converts_to_nearest: side == 16,
        max_shared_bytes: 32 << 10,
        ..Target::default()
    }
}

/// Each form of product at each width, taking the tiles in turn so that every tile meets several forms; and each
/// tile of the 3x3 kernels.
fn product_shaders(target: Target) -> HashSet<Shader> {
    let mut shaders = HashSet::new();
    let variants = [Extents::Odd, Extents::Twos, Extents::Fours]
        .into_iter()
        .flat_map(|extents| FORMS.map(|(_, form)| (form, extents)));
    for (turn, (form, extents)) in variants.enumerate() {
        let (graph, mut target) = (Graph::new(), target.clone());
        let mut case = Case::new(&graph, turn as u64);
        form(&mut case, extents);
        let product = product_of(&case, &target);
        let tiles = tiles(&product, &target);
        target.tilings.insert(product.key(target.inner_loop), tiles[turn % tiles.len()]);
        shaders.extend(case.plan(&target).dispatches.into_iter().map(|dispatch| dispatch.shader));
    }
    // Enough rows for an f16 copy of the weights to pay.
    let graph = Graph::new();
    graph.variable("x", [1024, 8]).matmul(graph.variable("weights", [8, 8])).output("y");
    // A batch whose depth must be split.
    let deep = graph.variable("deep", [2, 4, 1 << 16]);
    deep.product(deep, [false, true]).output("squares");
    shaders.extend(Plan::new(&graph, &target).unwrap().dispatches.into_iter().map(|dispatch| dispatch.shader));
    for method in [Method::Direct, Method::Winograd] {
        for layer in stencils::LAYERS.iter().filter(|layer| layer.has(method)) {
            let graph = Graph::new();
            let mut case = Case::new(&graph, 0);
            layer.add(&mut case, method);
            for tiling in stencils::tilings(&case, &target, method) {
                let plan = case.plan(&Target { tilings: [tiling].into(), ..target.clone() });
                shaders.extend(plan.dispatches.into_iter().map(|dispatch| dispatch.shader));
            }
        }
    }
    shaders
}

fn other_shaders(target: Target) -> HashSet<Shader> {
    let probes = [Plan::multiply_adds(64, &target), Plan::plain_product(8, &target)];
    let mut shaders = HashSet::from(probes.map(|plan| plan.unwrap().dispatches.remove(0).shader));
    let graph = Graph::new();
    graph.variable("x", [6, 10]).transpose().output("y");
    let in_pieces = Plan::new(&graph, &Target { max_buffer_values: 32, ..target.clone() }).unwrap();
    shaders.extend(in_pieces.dispatches.into_iter().map(|dispatch| dispatch.shader));
    let gathers = [3, 4, 16].map(|row_bytes| Plan::gather(["source", "numbers", "result"], 5, 2, row_bytes, &target));
    shaders.extend(gathers.map(|plan| plan.unwrap().dispatches.remove(0).shader));
    for extents in Extents::BOTH {
        let graph = Graph::new();
        let mut case = Case::new(&graph, 0);
        for build in [values::elementwise, values::broadcasts, values::reductions, values::rearrangements] {
            build(&mut case, extents);
        }
        axes::BUILDERS.iter().for_each(|build| build(&mut case, extents));
        batches::groups(&mut case, extents);
        resampling::pools(&mut case, extents);
        resampling::repeats(&mut case, extents);
        let (words, count) = (graph.word_variable("words", [3]), extents.pick(&mut case, 9, 11));
        words.unpack_bytes([count]).output("bytes");
        words.hash(words).uniform(count).is_finite().output("draws");
        shaders.extend(case.plan(&target).dispatches.into_iter().map(|dispatch| dispatch.shader));
    }
    shaders
}

/// On a software driver too, long rankings take workgroup memory.
fn ranking_shaders(target: Target) -> HashSet<Shader> {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    axes::gathers_and_ranks(&mut case, Extents::Odd);
    Extents::BOTH.into_iter().for_each(|extents| sparse::small_products(&mut case, extents));
    case.plan(&target).dispatches.into_iter().map(|dispatch| dispatch.shader).collect()
}

fn validate(module: &naga::Module, capabilities: Capabilities) -> Result<ModuleInfo, String> {
    Validator::new(ValidationFlags::all(), capabilities).validate(module).map_err(|error| format!("{error:?}"))
}

fn workgroup_bytes(module: &naga::Module) -> u32 {
    let variables = module.global_variables.iter().map(|(_, variable)| variable);
    let shared = variables.filter(|variable| variable.space == naga::AddressSpace::WorkGroup);
    shared.map(|variable| module.types[variable.ty].inner.size(module.to_ctx()).next_multiple_of(16)).sum()
}

fn check(shader: &Shader, needs: Capabilities, most_workgroup_bytes: u32) -> Result<(), String> {
    match workgroup_bytes(&translate(&shader.wgsl().map_err(|error| error.to_string())?, needs)?) {
        bytes if bytes > most_workgroup_bytes => Err(format!("it takes {bytes} bytes of workgroup memory")),
        _ => Ok(()),
    }
}

/// Validates with no capability but those it `needs`, and translates to each language that has them.
pub fn translate(source: &str, needs: Capabilities) -> Result<naga::Module, String> {
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let info = validate(&module, needs)?;

    assert!(spv::supported_capabilities().contains(needs));
    let options = spv::Options { lang_version: (1, 6), ..Default::default() };
    spv::write_vec(&module, &info, &options, None).map_err(|error| format!("SPIR-V: {error}"))?;
    // Metal's matrices are 8 by 8, so no adapter asks it for more.
    if msl::supported_capabilities().contains(needs) && !source.contains("coop_mat16x16") {
        let options = msl::Options { lang_version: (2, 4), ..Default::default() };
        let (_, translated) = msl::write_string(&module, &info, &options, &Default::default())
            .map_err(|error| format!("MSL: {error}"))?;
        translated.entry_point_names[0].as_ref().map_err(|error| format!("MSL: {error}"))?;
    }
    if hlsl::supported_capabilities().contains(needs) {
        let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_2, ..Default::default() };
        let translated = hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None);
        let translated = translated.map_err(|error| format!("HLSL: {error}"))?;
        translated.entry_point_names[0].as_ref().map_err(|error| format!("HLSL: {error}"))?;
    }
    Ok(module)
}

fn check_all(shaders: &HashSet<Shader>, needs: Capabilities, most_workgroup_bytes: u32) {
    assert!(shaders.len() >= FORMS.len());
    for shader in shaders {
        if let Err(fault) = check(shader, needs, most_workgroup_bytes) {
            panic!("{fault}\nin {shader:?}");
        }
    }
}

#[test]
fn the_tiled_loop_and_all_other_shaders_need_no_capability_and_fit_the_default_16_kib() {
    check_all(&product_shaders(Target::default()), Capabilities::empty(), 16 << 10);
    let others = &other_shaders(Target::default()) | &ranking_shaders(Target::default());
    check_all(&others, Capabilities::empty(), 16 << 10);
}

#[test]
fn a_software_drivers_shaders_need_only_subgroups_and_64_bit_integers() {
    let needs = Capabilities::SUBGROUP | Capabilities::SHADER_INT64;
    assert!((msl::supported_capabilities() & hlsl::supported_capabilities()).contains(needs));
    check_all(&product_shaders(software()), needs, 0);
    check_all(&other_shaders(software()), needs, 0);
    check_all(&ranking_shaders(software()), needs, 16 << 10);
}

#[test]
fn f16_storage_needs_only_that_type() {
    check_all(&product_shaders(Target { stores_half: true, ..Target::default() }), F16, 16 << 10);
}

#[test]
fn the_cooperative_loop_at_both_sides_and_each_subgroup_size() {
    let needs = Capabilities::SUBGROUP | F16 | Capabilities::COOPERATIVE_MATRIX;
    for (side, subgroup_size) in [(16, 32), (16, 64), (16, 16), (8, 32), (8, 8)] {
        check_all(&product_shaders(with_matrix_units(side, subgroup_size)), needs, 32 << 10);
    }
}

/// Adds the name and the source of each template under `folder`.
fn read_templates(root: &Path, folder: &Path, templates: &mut Vec<(String, String)>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            read_templates(root, &path, templates);
        } else {
            let name = path.strip_prefix(root).unwrap().to_string_lossy().replace('\\', "/");
            templates.push((name, std::fs::read_to_string(&path).unwrap()));
        }
    }
}

#[test]
fn the_checked_variants_reach_every_template() {
    let shaders = [Target::default(), software(), with_matrix_units(16, 32)].into_iter().flat_map(product_shaders);
    let probe = Plan::subgroup_size(&Target::default()).unwrap().dispatches.remove(0).shader;
    check(&probe, Capabilities::SUBGROUP, 0).unwrap();
    let rankings = [Target::default(), software()].into_iter().flat_map(ranking_shaders);
    let shaders = shaders.chain(other_shaders(Target::default())).chain(rankings).chain([probe]);
    let sources = Vec::from_iter(shaders.map(|shader| shader.wgsl().unwrap()));
    let lines: HashSet<_> = sources.iter().flat_map(|source| source.lines()).collect();

    let (root, mut templates) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders"), Vec::new());
    read_templates(&root, &root, &mut templates);
    // The planner never makes these. A test in `src/embed/kernel.rs` validates and translates their variants.
    templates.retain(|(name, _)| !name.starts_with("frame/"));
    // A template was reached if a line that no other template has turns up in a shader.
    let is_unique = |line: &&str| templates.iter().filter(|(_, source)| source.contains(line)).count() == 1;
    let is_reached = |source: &str| source.lines().filter(is_unique).any(|line| lines.contains(line));
    let missed: BTreeSet<_> =
        templates.iter().filter(|(_, source)| !is_reached(source)).map(|(name, _)| name).collect();
    assert!(!templates.is_empty() && missed.is_empty(), "no variant of {missed:?} is checked");
}
