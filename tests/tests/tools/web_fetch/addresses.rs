//! Which addresses are reached. Each test runs in a network of its own, which has no route out.

use tokio::net::UdpSocket;

use super::*;

const PUBLIC: &str = "93.184.216.34";
const PUBLIC_V6: &str = "2606:2800::1";
const PUBLIC_BY_NAT64: &str = "64:ff9b::5db8:d822";
const INTERNAL: [&str; 16] = [
    "10.0.0.5",
    "10.9.0.1",
    "172.31.0.1",
    "192.168.1.1",
    "100.64.0.1",
    "169.254.169.254",
    "168.63.129.16",
    "192.0.0.8",
    "198.18.0.1",
    "240.0.0.1",
    "fd00::5",
    "fec0::1",
    "64:ff9b::a00:5",
    "64:ff9b:1::1",
    "2002:a00:5::1",
    "2001::1",
];
const HOSTS: &str = "127.0.0.1 localhost
93.184.216.34 public.test
10.0.0.5 internal.test wiki.test corp.test a.b.corp.test notcorp.test mixed.test
93.184.216.34 mixed.test
fd00::5 six.test
";
const REFUSED: &str = "its host has no public address";

async fn is_inside() -> bool {
    let addresses = [&INTERNAL[..], &[PUBLIC, PUBLIC_V6, PUBLIC_BY_NAT64]].concat();
    is_in_own_network(&addresses, HOSTS).await
}

fn allowing(entries: &[&str]) -> Value {
    let mut config = fetch_config(json!({}));
    config["tools"]["egress"]["allow"] = json!(entries);
    config
}

fn in_url(address: &str) -> String {
    match address.contains(':') {
        true => format!("[{address}]"),
        false => address.to_owned(),
    }
}

async fn site_saying(text: &str, address: &str) -> Site {
    let site = Site::at(address).await;
    site.page("/", "text/plain", text);
    site
}

#[tokio::test]
async fn only_public_addresses_are_reached() {
    if !is_inside().await {
        return;
    }
    let internal = site_saying("Secret", "[::]:8080").await;
    // Proxy variables are not used, so this one gets no request.
    let mut plan = Plan::new(Shape::Single).config(allowing(&[]));
    for name in ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"] {
        plan = plan.variable(name, "http://10.0.0.5:8080");
    }
    let gateway = plan.start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    for address in [PUBLIC_V6, PUBLIC_BY_NAT64].map(in_url) {
        let _site = site_saying("Hello", &format!("{address}:80")).await;
        assert_eq!(text_at(&ann, &format!("http://{address}/")).await, "Hello");
    }
    let public = site_saying("Hello", &format!("{PUBLIC}:80")).await;
    let _beside = site_saying("Secret", "10.0.0.5:80").await;
    for host in [PUBLIC, "public.test", "mixed.test"] {
        assert_eq!(text_at(&ann, &format!("http://{host}/")).await, "Hello");
    }

    let others = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 012.0.0.5 0xa.0.0.5 10.0.0.5. \
        １０.０.０.５ %31%30.0.0.5 0 0.0.0.0 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.5 ::ffff:7f00:1 \
        ::10.0.0.5 fe80::1 ff02::1 localhost LOCALHOST internal.test six.test missing.test";
    for host in INTERNAL.into_iter().chain(others.split(' ')) {
        let url = format!("http://{}:8080/", in_url(host));
        let calls = [call(&url), call(&public.redirect("/on", &url))];
        let [direct, redirected] = results(&ann, &new_session(), calls).await;
        assert_fails(&direct, &format!("The URL is not fetched: {REFUSED}"));
        assert_fails(
            &redirected,
            &format!("redirects to another, which is not fetched: {REFUSED}"),
        );
        for text in [direct, redirected].map(Result::unwrap_err) {
            assert!(!text.contains(|c: char| c.is_ascii_digit()), "{text}");
        }
    }
    assert_eq!(internal.requests(), [""; 0]);
}

#[tokio::test]
async fn the_list_admits_what_it_names_and_no_more() {
    if !is_inside().await {
        return;
    }
    let entries = [
        " Wiki.Test.:8080",
        "*.corp.test",
        "10.9.0.0/16",
        "192.168.1.1:9090",
        "[fd00::/8]:8080",
        "fec0::1",
    ];
    let (_gateway, ann) = start(allowing(&entries)).await;
    let site = site_saying("Hello", "[::]:8080").await;
    let _other_port = site_saying("Hello", "[::]:9090").await;
    let admitted = "wiki.test:8080 WIKI.test:8080 a.b.corp.test:9090 10.9.0.1:9090 \
        [::ffff:10.9.0.1]:8080 192.168.1.1:9090 [fd00::5]:8080 six.test:8080 [fec0::1]:9090";
    for host in admitted.split(' ') {
        assert_eq!(text_at(&ann, &format!("http://{host}/")).await, "Hello");
    }
    let refused = "wiki.test:9090 corp.test:8080 notcorp.test:8080 internal.test:8080 \
        10.0.0.5:8080 192.168.1.1:8080 six.test:9090 wiki.test:8080/on";
    site.redirect("/on", "http://169.254.169.254:8080/");
    for host in refused.split(' ') {
        assert_fails(&fetch(&ann, &format!("http://{host}")).await, REFUSED);
    }
}

/// Gives the public address to the first question for an IPv4 address, and a private one after that.
async fn change_answer(socket: UdpSocket) {
    let (mut buffer, mut address) = ([0; 512], [93, 184, 216, 34]);
    while let Ok((bytes, asker)) = socket.recv_from(&mut buffer).await {
        let mut answer = buffer[..bytes].to_vec();
        answer[2..4].copy_from_slice(&[0x81, 0x80]);
        if answer.ends_with(&[0, 1, 0, 1]) {
            answer[7] = 1;
            answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4]);
            answer.extend(std::mem::replace(&mut address, [10, 0, 0, 5]));
        }
        socket.send_to(&answer, asker).await.unwrap();
    }
}

#[tokio::test]
async fn the_address_that_was_checked_is_the_one_connected_to() {
    if !is_inside().await {
        return;
    }
    let (_gateway, ann) = start(allowing(&[])).await;
    tokio::spawn(change_answer(
        UdpSocket::bind("127.0.0.1:53").await.unwrap(),
    ));
    let public = site_saying("Hello", &format!("{PUBLIC}:80")).await;
    let internal = site_saying("Secret", "10.0.0.5:80").await;
    assert_eq!(text_at(&ann, "http://changing.test/").await, "Hello");
    assert!(public.requests()[0].contains("host: changing.test\r\n"));
    assert_fails(&fetch(&ann, "http://changing.test/").await, REFUSED);
    assert_eq!(internal.requests(), [""; 0]);
}
