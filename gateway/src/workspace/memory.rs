//! Searching what the agent remembers: `USER.md`, `MEMORY.md` and the files in `memory/`.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::Workspace;
use super::file::{File, Source};
use super::listing::walk;
use crate::domain::{MEMORY_FILE, MEMORY_FOLDER, Result, USER_FILE, WorkspacePath};
use crate::store::Passage;
use crate::transcript::terms::{self, Wanted};

const PASSAGE_BYTES: usize = 800;
/// Of one file's text. The rest is not searched.
const MAX_SEARCHED_BYTES: usize = 1 << 20;

/// For each workspace, since the index does not count as storage. That is about 16 MB of notes.
const MAX_PASSAGES: usize = 20_000;

pub struct MemoryHit {
    pub path: WorkspacePath,
    /// From 1, with the last one included.
    pub lines: (usize, usize),
    /// From 0 to 1: how much of the query it has, with rare words counting more.
    pub score: f64,
    pub text: String,
}

type Indexed = Vec<(Range<usize>, BTreeSet<String>)>;

impl Workspace {
    /// The best passages first, and among equals those of the latest dated notes. Also
    /// returns whether all of the notes were searched.
    pub async fn search_memory(&self, query: &str, most: usize) -> Result<(Vec<MemoryHit>, bool)> {
        let stems = terms::stems_of_query(query);
        let is_whole = self.is_on_disk || self.index_memory().await?;
        let mut by_stem = Vec::new();
        for stem in &stems {
            by_stem.push(match self.is_on_disk {
                true => Vec::new(),
                false => self.store().memory_with(&self.id, stem).await?,
            });
        }
        self.search_folder(&stems, &mut by_stem).await?;
        let mut hits = Vec::new();
        for (Passage { path, bytes }, score) in ranked(by_stem).into_iter().take(most) {
            let Some(file) = self.find(&path).await? else {
                continue;
            };
            let reading = self.with_text_if_any(&file, move |text| {
                let passage = text.get(bytes.clone())?.trim_end();
                let first = 1 + text[..bytes.start].matches('\n').count();
                let lines = (first, first + passage.matches('\n').count());
                Some(MemoryHit {
                    path,
                    lines,
                    score,
                    text: passage.to_owned(),
                })
            });
            hits.extend(reading.await?.flatten());
        }
        Ok((hits, is_whole))
    }

    /// Returns false if the index is full.
    async fn index_memory(&self) -> Result<bool> {
        loop {
            let paths = self.store().memory_to_index(&self.id).await?;
            if paths.is_empty() {
                return Ok(true);
            }
            let mut count = self.store().count_passages(&self.id).await?;
            for path in paths {
                if count >= MAX_PASSAGES {
                    return Ok(false);
                }
                if let Some(file) = self.find(&path).await?
                    && let Some(own) = file.own()
                {
                    let passages = self
                        .with_text_if_any(&file, indexed)
                        .await?
                        .unwrap_or_default();
                    count += passages.len();
                    self.store()
                        .index_memory(&self.id, own.row, &passages)
                        .await?;
                }
            }
        }
    }

    /// The configured folder can change at any time, so it has no index.
    async fn search_folder(&self, stems: &[Wanted], by_stem: &mut [Vec<Passage>]) -> Result<()> {
        let on_disk = self.in_folder(|disk| {
            let mut files = walk(disk, WorkspacePath::stored(MEMORY_FOLDER), |_| true);
            let named = [USER_FILE, MEMORY_FILE].map(WorkspacePath::stored);
            files.extend(
                named
                    .into_iter()
                    .filter_map(|path| Some((path.clone(), disk.find(&path)?))),
            );
            files
        });
        for (path, on_disk) in on_disk.await? {
            if self.own_file(&path).await?.is_some() {
                continue;
            }
            let file = File {
                path,
                is_read_only: false,
                is_shared: !self.is_on_disk,
                source: Source::Folder(on_disk),
            };
            for (bytes, terms) in self
                .with_text_if_any(&file, indexed)
                .await?
                .unwrap_or_default()
            {
                for (_, found) in stems
                    .iter()
                    .zip(&mut *by_stem)
                    .filter(|(stem, _)| stem.is_among(&terms))
                {
                    found.push(Passage {
                        path: file.path.clone(),
                        bytes: bytes.clone(),
                    });
                }
            }
        }
        Ok(())
    }
}

/// A passage ends at a line's end if it can, and else at a space.
fn indexed(text: &str) -> Indexed {
    let (mut passages, mut start) = (Vec::new(), 0);
    while start < text.len().min(MAX_SEARCHED_BYTES) {
        let most = &text[start..text.floor_char_boundary(start + PASSAGE_BYTES)];
        let is_last = start + most.len() == text.len();
        let cut = most
            .rfind('\n')
            .or_else(|| most.rfind(' '))
            .filter(|_| !is_last);
        let end = start + cut.map_or(most.len(), |at| at + 1);
        passages.push((start..end, terms::of_text(&text[start..end])));
        start = end;
    }
    passages
}

fn ranked(by_stem: Vec<Vec<Passage>>) -> Vec<(Passage, f64)> {
    let all = by_stem.iter().map(Vec::len).sum::<usize>() as f64;
    let (mut scores, mut whole) = (HashMap::<_, f64>::new(), 0.0);
    for passages in by_stem.into_iter().filter(|it| !it.is_empty()) {
        let weight = (all / passages.len() as f64).ln_1p();
        whole += weight;
        for passage in passages {
            *scores.entry(passage).or_default() += weight;
        }
    }
    let mut ranked = Vec::from_iter(
        scores
            .into_iter()
            .map(|(passage, score)| (passage, score / whole)),
    );
    ranked.sort_by(|(a, of_a), (b, of_b)| {
        of_b.total_cmp(of_a)
            .then(b.path.cmp(&a.path))
            .then(b.bytes.start.cmp(&a.bytes.start))
    });
    ranked
}
