//! Writes the JavaScript module and the types for a wasm file. wasm-bindgen's own command would have to be installed
//! at exactly the crate's version, and takes much longer to build.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let [wasm, folder] = &arguments[..] else { return Err("usage: autoenc-bindgen WASM FOLDER".into()) };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(wasm).web(true)?.typescript(true).omit_default_module_path(false).remove_name_section(true);
    Ok(bindgen.generate(folder)?)
}
