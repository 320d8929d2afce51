//! Who may call a route. Each handler reaches the service only through one of these extractors,
//! so none can forget the check.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use flakelease_common::net::server::Role;
use flakelease_common::protocol::{ApiError, ErrorCode};
use tokio::sync::OwnedSemaphorePermit;

use super::Shared;
use crate::limits::{MAX_IN_FLIGHT, MAX_MONITORS_IN_FLIGHT};
use crate::service::Service;

/// The roles, beside admin, that may call; `None` if no token is needed.
type Roles = Option<&'static [Role]>;

/// Which limit on requests in flight a caller counts against.
enum Lane {
    Free,
    Common,
    /// A flood of other requests is just when an operator needs to look.
    Monitors,
}

fn admit(
    parts: &Parts,
    context: &Shared,
    roles: Roles,
    lane: Lane,
) -> Result<Option<OwnedSemaphorePermit>, ApiError> {
    match roles {
        Some(roles) => context.access.check(parts, roles)?,
        None => context.access.check_origin(parts)?,
    }
    let (permits, limit) = match lane {
        Lane::Free => return Ok(None),
        Lane::Common => (&context.in_flight, MAX_IN_FLIGHT),
        Lane::Monitors => (&context.monitors, MAX_MONITORS_IN_FLIGHT),
    };
    permits.clone().try_acquire_owned().map(Some).map_err(|_| {
        let message = format!("this node is serving {limit} such requests: try again");
        ApiError::new(ErrorCode::Overloaded, message).retry_after(Duration::from_millis(500))
    })
}

macro_rules! callers {
    ($($(#[$doc:meta])* $name:ident: $roles:expr, $lane:ident;)*) => {$(
        $(#[$doc])*
        pub(super) struct $name {
            service: Arc<Service>,
            _permit: Option<OwnedSemaphorePermit>,
        }

        impl FromRequestParts<Shared> for $name {
            type Rejection = ApiError;

            async fn from_request_parts(parts: &mut Parts, context: &Shared) -> Result<Self, ApiError> {
                let _permit = admit(parts, context, $roles, Lane::$lane)?;
                Ok(Self { service: context.service.clone(), _permit })
            }
        }

        impl Deref for $name {
            type Target = Arc<Service>;

            fn deref(&self) -> &Arc<Service> {
                &self.service
            }
        }
    )*};
}

callers! {
    /// A probe, or a peer, whose certificate TLS has checked.
    Anyone: None, Free;
    /// An agent that wants a lease or a segment.
    Applicant: Some(&[Role::Agent]), Common;
    /// An agent that has one. It is never turned away for load.
    Holder: Some(&[Role::Agent]), Free;
    /// Whoever fences by epoch.
    Validator: Some(&[Role::Agent, Role::Read]), Common;
    Reader: Some(&[Role::Read]), Common;
    /// Whoever asks for the status or the metrics.
    Monitor: Some(&[Role::Read]), Monitors;
    Operator: Some(&[]), Common;
}
