//! Users who each send three photos at the same moment, and then say thanks.

use std::time::Duration;

use anyhow::Result;
use claw_tests::new_session;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::{
    scenarios::neighbours::{
        jpeg::{Photo, Picture},
        noisy::{Noisy, User, at_once},
        socket::CONTENT,
        tally::{Miss, Outcome},
    },
    script::Script,
};

const PIXELS: usize = 12_000_000;
const USUAL_BYTES: usize = 4_000_000;
const LARGE_BYTES: usize = 12_000_000;
const PHOTOS: usize = 3;
const JPEG: &str = "image/jpeg";
const THANKS_LIMIT: Duration = Duration::from_secs(30);

pub async fn few(noisy: &Noisy) -> Result<()> {
    let users = noisy.target.scale.size(20);
    let served = send(noisy, users, Duration::from_secs(120)).await?;
    noisy
        .tally
        .add("unanswered", (users - served) as f64, "users");
    Ok(())
}

pub async fn many(noisy: &Noisy) -> Result<()> {
    let users = noisy.target.scale.count(200);
    send(noisy, users, Duration::from_secs(60)).await.map(drop)
}

/// Returns how many users had both of their messages answered.
async fn send(noisy: &Noisy, users: usize, time: Duration) -> Result<usize> {
    let (scale, tally) = (noisy.target.scale, &noisy.tally);
    let usual = Picture::new(scale.size(PIXELS), scale.size(USUAL_BYTES), 92)?;
    let large = Picture::new(scale.size(PIXELS), scale.size(LARGE_BYTES), 98)?;
    tally.add("usual-size", usual.bytes() as f64 / 1e6, "MB");
    tally.add("large-size", large.bytes() as f64 / 1e6, "MB");
    noisy.begin();

    let answered = at_once(users, time, async |index| {
        let (user, session) = (noisy.user(index), new_session());
        let sending = async {
            match index % 2 {
                0 => {
                    uploaded(
                        &user,
                        &session,
                        [&usual, &usual, &large].map(Picture::photo),
                    )
                    .await
                }
                // With the large one, they would not fit in a frame.
                _ => inline(&user, &session, [&usual; PHOTOS].map(Picture::photo)).await,
            }
        };
        tally.count("message", sending).await?;
        Some((user, session))
    })
    .await;
    let thanked = at_once(answered.len(), THANKS_LIMIT, async |index| {
        let (user, session) = &answered[index];
        tally.count("thanks", turn(user, session, &[], &[])).await
    });
    Ok(thanked.await.len())
}

async fn uploaded(user: &User<'_>, session: &str, photos: [Photo<'_>; PHOTOS]) -> Outcome<()> {
    let uploads = photos.map(async |photo| user.upload(JPEG, &photo.parts()).await);
    turn(user, session, &try_join_all(uploads).await?, &[]).await
}

async fn inline(user: &User<'_>, session: &str, photos: [Photo<'_>; PHOTOS]) -> Outcome<()> {
    let attachments = vec![json!({"mimeType": JPEG, "content": CONTENT}); PHOTOS];
    let contents = photos.each_ref().map(Photo::base64_parts);
    turn(user, session, &attachments, &contents).await
}

/// It succeeds only if the model was given all of the session's photos.
async fn turn(
    user: &User<'_>,
    session: &str,
    attachments: &[Value],
    contents: &[[&str; 2]],
) -> Outcome<()> {
    let script = Script::new(20, Duration::ZERO);
    user.turn(session, &script, attachments, contents).await?;
    match script.request.get().map_or(0, |it| it.images) {
        PHOTOS => Ok(()),
        images => Err(Miss::Failed(format!("the model got {images} images"))),
    }
}
