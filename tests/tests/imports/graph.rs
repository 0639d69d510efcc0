//! Reads a crate's source and finds which file uses an item of which other file.
//!
//! A name is followed through re-exports and globs to the file that defines it. A `mod`
//! declaration, a re-export and `#[cfg(test)]` code use nothing. Method calls are not followed,
//! because that needs types.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fmt, fs, mem};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItemFn, Item, ItemMod, UseTree, Visibility};

type Segments = Vec<String>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub from: String,
    pub to: String,
    item: String,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} -> {}: {}", self.from, self.to, self.item)
    }
}

#[derive(Default)]
pub struct Graph {
    pub top_modules: Vec<String>,
    /// Each file, with each path into another crate that it uses.
    pub external: BTreeSet<(String, String)>,
    by_file: BTreeMap<String, BTreeSet<Import>>,
}

impl Graph {
    /// Reads the crate whose `lib.rs` is in `source`.
    pub fn read(source: &Path) -> Self {
        let mut reader = Reader {
            source,
            current: Vec::new(),
            modules: Modules::default(),
        };
        reader.read_file("lib.rs".into());
        let modules = reader.modules;

        let mut graph = Self::default();
        for (name, module) in &modules.0 {
            if let [top] = &name[..] {
                graph.top_modules.push(top.clone());
            }
            let used = module.used.iter().map(|path| (path, false));
            let exported = module.exported.iter().map(|path| (path, true));
            for (path, is_export) in used.chain(exported) {
                let from = module.file.clone();
                match modules.resolve(name, path, &mut Vec::new()) {
                    Some(Target::Item { file: to, item }) if to != from && !is_export => {
                        let imports = graph.by_file.entry(from.clone()).or_default();
                        imports.insert(Import { from, to, item });
                    }
                    // A lone unknown name is a local variable or comes from the prelude.
                    Some(Target::External(path)) if path.len() > 1 => {
                        graph.external.insert((from, path.join("::")));
                    }
                    _ => {}
                }
            }
        }
        graph
    }

    pub fn imports(&self) -> impl Iterator<Item = &Import> {
        self.by_file.values().flatten()
    }

    pub fn imports_of(&self, file: &str) -> impl Iterator<Item = &Import> {
        self.by_file.get(file).into_iter().flatten()
    }
}

#[derive(Default)]
struct Module {
    file: String,
    names: Vec<Name>,
    used: BTreeSet<Segments>,
    exported: BTreeSet<Segments>,
}

/// A name that a module defines or imports. A glob import is named `*`.
struct Name {
    name: String,
    is_private: bool,
    imported_from: Option<Segments>,
}

enum Target {
    Module(Segments),
    Item { file: String, item: String },
    External(Segments),
}

#[derive(Default)]
struct Modules(BTreeMap<Segments, Module>);

/// The names that are being looked up, each with its module. Globs may refer to each other.
type Lookups = Vec<(Segments, String)>;

impl Modules {
    /// What `path` means in the module `from`.
    fn resolve(&self, from: &[String], path: &[String], open: &mut Lookups) -> Option<Target> {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let rest = &path[index + 1..];
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => module.truncate(module.len().checked_sub(1)?),
                "self" => {}
                name => match self.look_up(from, &module, name, rest.is_empty(), open) {
                    Some(Target::Module(inner)) => module = inner,
                    Some(Target::External(start)) => {
                        return Some(Target::External([&start, rest].concat()));
                    }
                    None if index == 0 => return Some(Target::External(path.to_vec())),
                    found => return found,
                },
            }
        }
        Some(Target::Module(module))
    }

    /// What `name` means in `module`, as far as the module `from` can see.
    fn look_up(
        &self,
        from: &[String],
        module: &[String],
        name: &str,
        is_last: bool,
        open: &mut Lookups,
    ) -> Option<Target> {
        let child = [module, &[name.to_owned()]].concat();
        let child = self.0.contains_key(&child).then_some(Target::Module(child));
        let lookup = (module.to_vec(), name.to_owned());
        // A function may have the name of a module, but only the module can have a path after it.
        if (child.is_some() && !is_last) || open.contains(&lookup) {
            return child;
        }

        open.push(lookup);
        let Module { file, names, .. } = &self.0[module];
        let visible = names
            .iter()
            .filter(|it| !it.is_private || from.starts_with(module));
        let named = visible.clone().find(|it| it.name == name);
        let found = match named.map(|it| &it.imported_from) {
            Some(Some(path)) => self.resolve(module, path, open),
            Some(None) => Some(Target::Item {
                file: file.clone(),
                item: name.to_owned(),
            }),
            None => child.or_else(|| {
                visible.filter(|it| it.name == "*").find_map(|glob| {
                    match self.resolve(module, glob.imported_from.as_ref()?, open)? {
                        Target::Module(inner) => self.look_up(module, &inner, name, is_last, open),
                        _ => None,
                    }
                })
            }),
        };
        open.pop();
        found
    }
}

struct Reader<'a> {
    source: &'a Path,
    current: Segments,
    modules: Modules,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.0.entry(self.current.clone()).or_default()
    }

    fn read_file(&mut self, file: String) {
        let syntax = fs::read_to_string(self.source.join(&file))
            .map_err(anyhow::Error::from)
            .and_then(|text| Ok(syn::parse_file(&text)?))
            .unwrap_or_else(|error| panic!("{file}: {error}"));
        self.module().file = file;
        self.visit_file(&syntax);
    }

    fn read_module(&mut self, item: &ItemMod) {
        let parent_file = self.module().file.clone();
        self.current.push(item.ident.to_string());
        let path = self.current.join("/");
        if item.content.is_some() {
            self.module().file = parent_file;
            visit::visit_item_mod(self, item);
        } else if self.source.join(&path).join("mod.rs").exists() {
            self.read_file(format!("{path}/mod.rs"));
        } else {
            self.read_file(format!("{path}.rs"));
        }
        self.current.pop();
    }

    fn read_use(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        let extended = |ident: &syn::Ident| match ident.to_string() {
            last if last == "self" && !prefix.is_empty() => prefix.to_vec(),
            last => [prefix, &[last]].concat(),
        };
        let (name, path) = match tree {
            UseTree::Path(it) => return self.read_use(&extended(&it.ident), &it.tree, is_private),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.read_use(prefix, tree, is_private);
                }
                return;
            }
            UseTree::Name(it) => (extended(&it.ident).pop().unwrap(), extended(&it.ident)),
            UseTree::Rename(it) => (it.rename.to_string(), extended(&it.ident)),
            UseTree::Glob(_) => ("*".to_owned(), prefix.to_vec()),
        };
        let module = self.module();
        if is_private {
            module.used.insert(path.clone());
        } else {
            module.exported.insert(path.clone());
        }
        module.names.push(Name {
            name,
            is_private,
            imported_from: Some(path),
        });
    }

    /// Finds the paths in the body of a macro or an attribute, which `syn` does not parse.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut punctuation = String::new();
        for token in tokens {
            let before = mem::take(&mut punctuation);
            match token {
                TokenTree::Punct(mark) => punctuation = format!("{before}{mark}"),
                TokenTree::Ident(name) if before == "::" => path.push(name.to_string()),
                TokenTree::Ident(_) if before == "." || before == "?." => {}
                TokenTree::Ident(name) => {
                    let finished = mem::replace(&mut path, vec![name.to_string()]);
                    self.module().used.insert(finished);
                }
                TokenTree::Group(group) => self.read_tokens(group.stream()),
                // Serde's attributes name functions in strings.
                TokenTree::Literal(text) => {
                    let text = text.to_string();
                    if before == "=" && text.contains("::") {
                        let path = text.trim_matches('"').split("::").map(str::to_owned);
                        self.module().used.insert(path.collect());
                    }
                }
            }
        }
        self.module().used.insert(path);
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
    conditions.any(|it| it.parse_args::<syn::Ident>().is_ok_and(|it| it == "test"))
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, visibility, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.vis), Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.vis), Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.vis), Some(&it.sig.ident)),
            Item::Static(it) => (&it.attrs, Some(&it.vis), Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.vis), Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.vis), Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.vis), Some(&it.ident)),
            Item::Macro(it) => (&it.attrs, None, it.ident.as_ref()),
            Item::Use(it) => (&it.attrs, Some(&it.vis), None),
            Item::Impl(it) => (&it.attrs, None, None),
            Item::Mod(it) => (&it.attrs, None, None),
            _ => return visit::visit_item(self, item),
        };
        if is_test_only(attributes) {
            return;
        }
        let is_private = matches!(visibility, Some(Visibility::Inherited));
        self.module().names.extend(name.map(|name| Name {
            name: name.to_string(),
            is_private,
            imported_from: None,
        }));
        match item {
            Item::Mod(it) => self.read_module(it),
            Item::Use(it) => self.read_use(&[], &it.tree, is_private),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, function: &ImplItemFn) {
        if !is_test_only(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|it| it.ident.to_string());
        self.module().used.insert(segments.collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.visit_path(&list.path);
        self.read_tokens(list.tokens.clone());
    }
}
