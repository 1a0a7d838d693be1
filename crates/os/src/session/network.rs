//! Requests for sockets.

use std::net::IpAddr;

use rustix::io::Errno;
use rustix::net::Shutdown;
use wayfare_engine::os::{Direction, Endpoint, Handle, OsReply, Watch};

use super::Session;
use crate::background::BackgroundTask;
use crate::error::{AccessError, Result};
use crate::handles::Resource;
use crate::{Permission, Principal, sockets};

impl Session {
    pub(super) async fn handle_connect(
        &mut self,
        to: &Endpoint,
        from: Option<&Endpoint>,
        wait: bool,
        principal: Principal<'_>,
    ) -> Result<OsReply> {
        let permission = Permission::Connect(to.clone());
        let to = sockets::authorize_endpoint(to, &permission, principal)?;
        // Looking up a name sends it to a name server, which no grant has allowed.
        let is_name =
            |from: &Endpoint| !from.host.is_empty() && from.host.parse::<IpAddr>().is_err();
        if matches!(principal, Principal::Visitor(_)) && from.is_some_and(is_name) {
            return Err(AccessError::Forbidden(
                "a visitor must give its own address as a number".into(),
            ));
        }
        let slot = self.handles.reserve(principal)?;
        let connection = sockets::build_connect_request(to, from.cloned());
        let resource = match wait {
            true => Resource::Channel(connection.await?),
            false => Resource::Connecting(BackgroundTask::start(connection)),
        };
        Ok(OsReply::Handle(self.handles.insert(slot, resource, vec![permission])))
    }

    pub(super) async fn handle_listen(
        &mut self,
        on: &Endpoint,
        principal: Principal<'_>,
    ) -> Result<OsReply> {
        let permission = Permission::Listen(on.clone());
        let on = sockets::authorize_endpoint(on, &permission, principal)?;
        let slot = self.handles.reserve(principal)?;
        let listener = Resource::Listener(sockets::start_listener(on).await?);
        Ok(OsReply::Handle(self.handles.insert(slot, listener, vec![permission])))
    }

    pub(super) async fn handle_accept(
        &mut self,
        handle: Handle,
        wait: bool,
        principal: Principal<'_>,
    ) -> Result<OsReply> {
        let Resource::Listener(listener) = self.handles.get(handle)? else {
            return Err(Errno::INVAL.into());
        };
        let slot = self.handles.reserve(principal)?;
        let (client, peer) = loop {
            match sockets::try_accept(listener)? {
                Some(accepted) => break accepted,
                None if wait => {
                    self.handles
                        .wait_until_ready(Watch { handle, direction: Direction::Read })
                        .await?
                }
                None => return Ok(OsReply::NotReady),
            }
        };
        let permissions = self.handles.get_required_permissions(handle).to_vec();
        Ok(OsReply::Accepted {
            handle: self.handles.insert(slot, Resource::Channel(client), permissions),
            peer,
        })
    }

    pub(super) async fn handle_socket_addresses(&mut self, handle: Handle) -> Result<OsReply> {
        if let Resource::Listener(listener) = self.handles.get(handle)? {
            return sockets::get_socket_addresses(listener);
        }
        sockets::get_socket_addresses(std::slice::from_ref(
            self.handles.get_descriptor(handle, Errno::NOTCONN).await?,
        ))
    }

    pub(super) async fn handle_close_half(
        &mut self,
        handle: Handle,
        direction: Direction,
    ) -> Result<OsReply> {
        let half = match direction {
            Direction::Read => Shutdown::Read,
            Direction::Write => Shutdown::Write,
        };
        let socket =
            self.handles.get_channel(handle).await?.as_descriptor().ok_or(Errno::NOTSOCK)?;
        rustix::net::shutdown(&socket.file, half)?;
        Ok(OsReply::Done)
    }
}
