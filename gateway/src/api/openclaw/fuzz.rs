use serde::Deserialize;
use serde_json::value::RawValue;

use super::connect::Connect;
use super::frames::{BadFrame, Request, response};
use super::methods;
use crate::fuzz;

const SAMPLES: &[&str] = &[
    r#"{"type":"req","id":"1","method":"health"}"#,
    r#" {"params":{"sessionKey":"main","limit":5},"method":"chat.history","id":"\u00e9\"","type":"req","more":[1]}"#,
    r#"{"type":"req","id":"c","method":"connect","params":{"minProtocol":4,"maxProtocol":4,"role":"operator","client":{"id":"test","version":"1","platform":"linux","mode":"test"},"scopes":["operator.admin"],"caps":["tool-events"],"auth":{"token":"t"},"device":{"id":"d","publicKey":"AAAA","signature":"AAAA","signedAt":1,"nonce":"n"}}}"#,
    r#"["req","1","health",{}]"#,
];

#[test]
fn every_json_frame_gets_a_well_formed_response() {
    #[derive(Deserialize)]
    struct Response<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
        ok: bool,
    }
    fuzz::run("frames", SAMPLES, |input, _| {
        let frame = String::from_utf8_lossy(input).into_owned();
        let refusal = match Request::parse(&frame.as_str().into()) {
            Ok(request) => {
                serde_json::from_str::<&RawValue>(&request.params).unwrap();
                let problem = methods::parse::<Connect>(&request.params, |_| true).err();
                let error = claw_protocol::ErrorShape::invalid(problem.unwrap_or(request.method));
                response(&request.id, Err(error.into()))
            }
            Err(BadFrame::NotRequest(refusal)) => refusal,
            Err(BadFrame::NotJson) => {
                return assert!(serde_json::from_str::<serde_json::Value>(&frame).is_err());
            }
        };
        let Response { id, ok } = serde_json::from_str(&refusal).unwrap();
        assert!(!ok && (frame.contains(id.get()) || id.get() == "\"invalid\""));
    });
}
