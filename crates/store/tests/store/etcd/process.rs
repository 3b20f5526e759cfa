//! A real etcd.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub(crate) struct Etcd {
    /// `HOST:PORT`
    pub(crate) address: String,
    pub(crate) child: Child,
    command: Command,
    _folder: tempfile::TempDir,
}

impl Etcd {
    /// `command` runs etcd. A later flag in `flags` wins over one given here.
    pub(crate) fn spawn(mut command: Command, address: &str, peer: &str, flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let line = format!(
            "--listen-client-urls=http://{address} --advertise-client-urls=http://{address} --listen-peer-urls=http://{peer}
             --initial-advertise-peer-urls=http://{peer} --initial-cluster=default=http://{peer} {flags}"
        );
        command.arg("--data-dir").arg(folder.path().join("data")).args(line.split_whitespace()).stderr(Stdio::null());
        Self { address: address.into(), child: command.spawn().unwrap(), command, _folder: folder }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The body of the reply, if one comes.
    pub(crate) fn http(&self, method: &str, path: &str, body: &str) -> Option<String> {
        let (mut socket, mut reply) = (TcpStream::connect(&self.address).ok()?, String::new());
        let request = format!("{method} {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        socket.set_read_timeout(Some(Duration::from_secs(10))).ok()?;
        socket.write_all(request.as_bytes()).and_then(|()| socket.read_to_string(&mut reply)).ok()?;
        Some(reply.split_once("\r\n\r\n")?.1.into())
    }

    pub(crate) fn wait(&self) {
        let began = Instant::now();
        while self.http("POST", "/v3/kv/range", r#"{"key":"eA=="}"#).is_none_or(|reply| !reply.contains("revision")) {
            assert!(began.elapsed().as_secs() < 90, "etcd did not come up");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub(crate) fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}
