//! TCP connections that travel within the line. OpenSSH itself can only add a forward through a control socket, which
//! Android's filesystem cannot make.

use std::{
    cell::RefCell,
    collections::HashMap,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    rc::Rc,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use crate::{
    jsonrpc::{FAILED, Fault, Peer},
    platform::spawn,
    protocol::Lenient,
};

/// One connection has this much on its way at a time, so that it cannot crowd the tools out.
const PIECE_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Tunnels {
    /// Each is away while it is written to.
    writers: RefCell<HashMap<u64, OwnedWriteHalf>>,
}

impl Tunnels {
    /// The near end's part, for as long as the client sends.
    pub(super) async fn carry(&self, client: TcpStream, port: u16, peer: &Peer) {
        let id = fastrand::u32(..).into();
        let reader = self.enrol(id, client);
        match peer.request("connect", json!([id, port])).await {
            Ok(_) => self.pump(id, reader, peer).await,
            Err(_) => drop(self.writers.borrow_mut().remove(&id)),
        }
    }

    /// The far end's part. The near end never does this, or a host could reach into the phone.
    pub async fn connect(self: Rc<Self>, params: &Value, peer: Rc<Peer>) -> Result<()> {
        let (id, port) = (params[0].count(), u16::try_from(params[1].count())?);
        let own: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        let reader = self.enrol(id, TcpStream::connect(own.as_slice()).await?);
        spawn(async move { self.pump(id, reader, &peer).await });
        Ok(())
    }

    fn enrol(&self, id: u64, stream: TcpStream) -> OwnedReadHalf {
        let _ = stream.set_nodelay(true);
        let (reader, writer) = stream.into_split();
        self.writers.borrow_mut().insert(id, writer);
        reader
    }

    /// An empty piece is the end.
    async fn pump(&self, id: u64, mut reader: OwnedReadHalf, peer: &Peer) {
        loop {
            peer.gone.run_until_cancelled(reader.readable()).await;
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            peer.gone.run_until_cancelled(reader.read_buf(&mut piece)).await;
            if peer.request("pour", json!([id, BASE64_STANDARD.encode(&piece)])).await.is_err() {
                return drop(self.writers.borrow_mut().remove(&id));
            } else if piece.is_empty() {
                return;
            }
        }
    }

    pub fn pour(self: &Rc<Self>, params: &Value) -> LocalBoxFuture<'static, Result<Value, Fault>> {
        let (tunnels, id, piece) = (self.clone(), params[0].count(), BASE64_STANDARD.decode(params[1].text()));
        let pour = async move {
            let (piece, mut writer) = (piece?, tunnels.writers.borrow_mut().remove(&id).context("it is closed")?);
            writer.write_all(&piece).await?;
            tunnels.writers.borrow_mut().extend((!piece.is_empty()).then_some((id, writer)));
            anyhow::Ok(Value::Null)
        };
        Box::pin(async { pour.await.map_err(|error| Fault::new(FAILED, error)) })
    }
}
