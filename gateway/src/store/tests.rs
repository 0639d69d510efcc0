//! What black-box tests cannot arrange or see. Each test runs on SQLite and on Postgres.

use std::sync::Arc;

use super::*;
use crate::clock::now_ms;
use crate::domain::commands::{self, Injection, Patch};
use crate::domain::tests::{caller, context};
use crate::domain::*;
use crate::transcript::{Content, MAX_MESSAGE_BYTES, ShownMessage};

macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let directory = tempfile::tempdir().unwrap();
                super::$test(super::Store::open_sqlite(directory.path()).await.unwrap().into()).await;
            })+
        }
        mod postgres {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let database = claw_tests::postgres::fresh_database().await;
                super::$test(super::Store::open_postgres(database.url()).await.unwrap().into()).await;
            })+
        }
    };
}

on_both_databases!(
    a_commit_on_a_state_that_is_not_current_changes_nothing,
    a_commit_is_logged_with_the_databases_time_and_its_runs_row,
    the_schema_refuses_a_second_turn,
    a_large_entry_is_paged_from_its_preview,
    a_cached_context_follows_its_budget_and_every_change_of_path,
    loading_a_turn_brings_the_context_up_to_date_with_other_pods,
    lists_count_search_and_forget,
    drafts_join_up_and_the_newest_wins,
);

fn key(name: &str) -> SessionKey {
    SessionKey::new(Tenant::default(), &format!("agent:main:{name}"))
}

async fn decide_on<T>(
    store: &Store,
    state: &SessionState,
    command: impl Fn(&mut Decision<'_>) -> Decided<T>,
) -> Changes {
    let mut lookups = Lookups::default();
    loop {
        let decided = decide(state, &lookups, &context(fastrand::u128(..)), &command);
        match decided {
            Ok((changes, _)) => return changes,
            Err(Undecided::Needs(lookup)) => store
                .look_up(&state.session, lookup, &mut lookups)
                .await
                .unwrap(),
            Err(refusal) => panic!("{refusal:?}"),
        }
    }
}

async fn apply<T>(
    store: &Store,
    name: &str,
    command: impl Fn(&mut Decision<'_>, &Caller) -> Decided<T>,
) -> SessionState {
    let (state, _) = store.load(&key(name), None).await.unwrap();
    let changes = decide_on(store, &state, |it| command(it, &caller("admin"))).await;
    store.commit(&state, changes, now_ms()).await.unwrap().state
}

/// Appends a note for each text, in one commit.
async fn append(store: &Store, name: &str, texts: &[&str]) -> Session {
    let create = |it: &mut Decision<'_>, admin: &Caller| {
        commands::patch(it, admin, &Patch::default(), "create")
    };
    apply(store, name, create).await;
    let appending = apply(store, name, |it, admin| {
        commands::patch(it, admin, &Patch::default(), "patch")?;
        let note = |text| commands::inject(it, admin, Injection::Note, text, None).map(drop);
        texts.iter().copied().try_for_each(note)
    });
    appending.await.session
}

fn send(decision: &mut Decision<'_>, caller: &Caller) -> Decided<commands::Accepted> {
    let run_id = fastrand::u64(..).to_string();
    let message = Message::plain(key("a"), run_id, "sent".into(), RunOptions::default());
    commands::send(decision, caller, &message)
}

/// The texts of the context as a turn reads it, and whether it overflows.
async fn context_of(store: &Store, name: &str, budget: usize) -> (String, bool) {
    let state = store
        .load_for_turn(&key(name), None, ("main", 0), 0)
        .await
        .unwrap()
        .state;
    let context = store.context(state.session, budget).await.unwrap();
    let text = |entry: &crate::transcript::Entry| match entry.body.content {
        Content::Reset => "R".to_owned(),
        _ => ShownMessage::of(&entry.body).unwrap().text,
    };
    let texts = context.entries.iter().map(text).collect();
    (texts, context.overflows)
}

async fn a_commit_on_a_state_that_is_not_current_changes_nothing(store: Arc<Store>) {
    let conflicts = async |session: Session, now| {
        let state = SessionState::idle(session);
        let changes = decide_on(&store, &state, |it| send(it, &caller("ann"))).await;
        match store.commit(&state, changes, now).await {
            Err(StoreError::Conflict) => true,
            committed => committed.map(|_| false).unwrap(),
        }
    };
    let session = append(&store, "a", &["first"]).await;
    let falsehoods: [fn(&mut Session); 14] = [
        |it| it.row = 0,
        |it| it.key = key("b"),
        |it| it.key.tenant = Tenant::new("other"),
        |it| it.rev += 1,
        |it| it.position += 1,
        |it| it.session_id.push('x'),
        |it| it.leaf_id = None,
        |it| it.depth += 1,
        |it| it.history_start += 1,
        |it| it.context_start += 1,
        |it| it.label = Some("label".into()),
        |it| it.archived = true,
        |it| (it.details.pinned, it.details.stored) = (true, None),
        |it| it.updated_at -= 1,
    ];
    for falsify in falsehoods {
        let mut seen = session.clone();
        falsify(&mut seen);
        assert!(conflicts(seen, now_ms()).await);
    }
    let long_ago = now_ms() - 10_000;
    assert!(conflicts(session.clone(), long_ago).await);
    // As it comes over NATS.
    let announced = serde_json::from_str(&database::to_json(&session)).unwrap();
    assert!(!conflicts(announced, now_ms()).await);
    assert!(conflicts(session, now_ms()).await);
    assert_eq!(context_of(&store, "a", usize::MAX).await.0, "firstsent");
}

async fn a_commit_is_logged_with_the_databases_time_and_its_runs_row(store: Arc<Store>) {
    let (state, _) = store.load(&key("a"), None).await.unwrap();
    let changes = decide_on(&store, &state, |it| send(it, &caller("ann"))).await;
    let before = now_ms();
    let committed = store.commit(&state, changes, before + 60_000).await;
    let committed = committed.unwrap();
    let Commit { head, facts, .. } = committed.commit.unwrap();
    assert!((before - 1..=now_ms() + 1).contains(&head.at));

    let (state, _) = store.load(&key("a"), None).await.unwrap();
    let (run, attempt) = state.assigned(&committed.assigned[0]).unwrap();
    assert_eq!((run.accepted_at, attempt.started_at), (head.at, head.at));
    assert!(facts.contains(&Fact::Started {
        run: run.row,
        run_id: run.run_id.clone()
    }));
    let logged = store.commits(&head.key, head.session_row, 0, 0).await;
    let logged = logged.unwrap();
    assert_eq!((&logged[0].facts, logged[0].head.at), (&facts, head.at));

    store.prune(&Default::default()).await.unwrap();
    let [ours, theirs] = [&head.key.tenant, &Tenant::new("other")].map(|it| it.stable_hash());
    for (tenant, since, expected) in [(ours, head.at, 1), (ours, head.at + 1, 0), (theirs, 0, 0)] {
        let heads = store
            .heads(
                &super::Followed {
                    tenants: vec![tenant],
                    ..Default::default()
                },
                since,
            )
            .await
            .unwrap();
        assert_eq!(heads.len(), expected);
    }
}

async fn the_schema_refuses_a_second_turn(store: Arc<Store>) {
    let state = SessionState::idle(apply(&store, "a", send).await.session);
    let changes = decide_on(&store, &state, |it| send(it, &caller("ann"))).await;
    let second = store.commit(&state, changes, now_ms()).await;
    assert!(matches!(second, Err(StoreError::Duplicate(_))));
    assert_eq!(context_of(&store, "a", usize::MAX).await.0, "sent");
}

async fn a_large_entry_is_paged_from_its_preview(store: Arc<Store>) {
    let text = "x".repeat(4 * MAX_MESSAGE_BYTES);
    let session = append(&store, "a", &[&text]).await;
    let rows = store.shown_rows(&session, 1..=1).await.unwrap();
    let shown = rows[0].placed().unwrap().shown;
    assert_eq!(shown.text.len(), MAX_MESSAGE_BYTES + 1);
    assert_eq!(context_of(&store, "a", usize::MAX).await.0, text);
}

async fn a_cached_context_follows_its_budget_and_every_change_of_path(store: Arc<Store>) {
    let whole = async || context_of(&store, "a", usize::MAX).await.0;
    append(&store, "a", &["a", "b"]).await;
    assert_eq!(whole().await, "ab");
    let sent = apply(&store, "a", send).await.session.leaf_id.unwrap();
    let first_leaf = append(&store, "a", &["\0", "d"]).await.leaf_id.unwrap();
    assert_eq!(context_of(&store, "a", 1).await, ("d".into(), true));
    let context = context_of(&store, "a", usize::MAX).await;
    assert_eq!(context, ("absent\0d".into(), false));

    let delete_runs = sqlx::query("DELETE FROM runs");
    store.for_pod().execute(delete_runs).await.unwrap();
    apply(&store, "a", |it, admin| commands::rewind(it, admin, &sent)).await;
    append(&store, "a", &["x", "y", "z"]).await;
    assert_eq!(whole().await, "abxyz");
    apply(&store, "a", |it, admin| {
        commands::switch_branch(it, admin, &first_leaf)
    })
    .await;
    assert_eq!(whole().await, "absent\0d");
    apply(&store, "a", |it, admin| commands::reset(it, admin, None)).await;
    assert_eq!(whole().await, "R");
}

async fn loading_a_turn_brings_the_context_up_to_date_with_other_pods(store: Arc<Store>) {
    let (mut expected, large) = (String::new(), "x".repeat(20_000));
    let row = append(&store, "a", &[]).await.row;
    for texts in [
        &["first"][..],
        &["next"],
        &["two", "at once"],
        &[&large],
        &[],
    ] {
        // Another pod's commit leaves this one's cache as it was.
        let cached = store.contexts.take(row);
        append(&store, "a", texts).await;
        store.contexts.keep(row, cached.unwrap_or_default());
        expected += &texts.concat();
        assert_eq!(context_of(&store, "a", usize::MAX).await.0, expected);
    }
}

async fn lists_count_search_and_forget(store: Arc<Store>) {
    let label = async |name: &str, label: &str, archived: bool| {
        let patch = Patch {
            label: Some(Some(label.into())),
            archived: Some(archived),
            ..Patch::default()
        };
        apply(&store, name, |it, admin| {
            commands::patch(it, admin, &patch, "patch")
        })
        .await
    };
    let count = async |search: Option<&str>, archived, updated_since| {
        let filter = SessionFilter {
            search: search.map(Into::into),
            archived,
            updated_since,
            ..SessionFilter::default()
        };
        let tenant = Tenant::default();
        let (sessions, total) = store.list_sessions(&tenant, &filter, 10, 0).await.unwrap();
        assert_eq!(sessions.len() as i64, total);
        total
    };
    label("a", "ÄPFEL 100%", false).await;
    label("b", "Birnen", true).await;
    for (search, expected) in [("äpfel", 1), ("%", 1), ("_", 0)] {
        assert_eq!(count(Some(search), None, None).await, expected);
    }
    assert_eq!(count(None, Some(true), None).await, 1);
    assert_eq!(count(None, None, Some(1)).await, 2);

    apply(&store, "b", |it, admin| {
        commands::delete(it, admin, true, None)
    })
    .await;
    assert_eq!(count(None, Some(true), None).await, 0);
    assert_eq!(count(None, None, None).await, 1);
}

async fn drafts_join_up_and_the_newest_wins(store: Arc<Store>) {
    let run = apply(&store, "a", send).await.runs[0].row;
    let piece = |draft: i64, start, text: &str| DraftPiece {
        run,
        draft,
        entry_id: draft.to_string(),
        start,
        text: text.into(),
    };
    let pieces = [piece(2, 0, "a"), piece(1, 0, "void"), piece(2, 1, "\0")];
    store.save_drafts(&pieces).await.unwrap();
    store.save_drafts(&[piece(2, 1, "\0é")]).await.unwrap();
    store.prune(&Default::default()).await.unwrap();
    let draft = store.draft(&Tenant::default(), run).await.unwrap().unwrap();
    assert_eq!((&*draft.entry_id, &*draft.text), ("2", "a\0é"));

    apply(&store, "a", |it, admin| commands::reset(it, admin, None)).await;
    store.prune(&Default::default()).await.unwrap();
    assert_eq!(store.draft(&Tenant::default(), run).await.unwrap(), None);
}
