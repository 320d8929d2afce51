//! Tokens that change at each renewal, so that two copies of an agent part.

use super::*;

fn rotate(rig: &mut Rig, lease: &Lease, from: u128, to: u128) -> Result<Lease, ApiError> {
    let mut body = Renew::new(Token::from_bits(from), at(rig.now));
    body.next_token = Some(Token::from_bits(to));
    rig.lease(Op::renew(POOL.into(), lease.epoch, body))
}

fn release(rig: &mut Rig, lease: &Lease, token: u128, next: u128) -> Outcome {
    let mut body = Release::new(Token::from_bits(token), None);
    body.next_token = Some(Token::from_bits(next));
    rig.run(Op::release(POOL.into(), lease.epoch, body))
}

#[test]
fn of_two_copies_only_the_first_renews_and_its_retry_too() {
    needs(Safeguard::RetireToken, "0", |mut rig| {
        let lease = rig.acquire(1, 1, 0).unwrap();
        rotate(&mut rig, &lease, 1, 2).unwrap();
        rotate(&mut rig, &lease, 1, 2).unwrap();
        rotate(&mut rig, &lease, 1, 3).is_err_and(|error| error.code == ErrorCode::WrongToken)
    });
}

#[test]
fn a_retired_token_neither_acquires_nor_renews_nor_releases() {
    let mut rig = Rig::new("0-1");
    let lease = rig.acquire(1, 1, 0).unwrap();
    rotate(&mut rig, &lease, 1, 2).unwrap();
    assert_eq!(code(rig.acquire(1, 1, 0)), ErrorCode::LeaseClosed);
    assert_eq!(code(rig.renew(&lease, 0)), ErrorCode::WrongToken);
    assert_eq!(code(rig.release(&lease, None)), ErrorCode::WrongToken);
    assert_eq!(code(release(&mut rig, &lease, 1, 3)), ErrorCode::WrongToken);
    rotate(&mut rig, &lease, 2, 3).unwrap();
    assert_eq!(code(rotate(&mut rig, &lease, 1, 2)), ErrorCode::WrongToken);
    assert!(rig.is_open(&lease));
}

#[test]
fn a_release_that_names_both_tokens_works_whether_or_not_the_renewal_arrived() {
    for arrived in [false, true] {
        let mut rig = Rig::new("0");
        let lease = rig.acquire(1, 1, 0).unwrap();
        if arrived {
            rotate(&mut rig, &lease, 1, 2).unwrap();
        }
        release(&mut rig, &lease, 1, 2).unwrap();
    }
}

#[test]
fn a_refused_renewal_replaces_no_token() {
    let mut rig = Rig::new("0");
    let lease = rig.acquire(1, 1, 0).unwrap();
    let mut body = Renew::new(token(&lease), at(501));
    body.next_token = Some(Token::from_bits(2));
    assert_eq!(code(rig.lease(Op::renew(POOL.into(), lease.epoch, body))), ErrorCode::ClockSkew);
    rig.renew(&lease, 0).unwrap();
}

#[test]
fn format_1_refuses_a_next_token_and_says_how_to_get_it() {
    let mut rig = Rig::at_format(Format::V1, Without(None), Layout::TWITTER, "0");
    let lease = rig.acquire(1, 1, 0).unwrap();
    let refusal = rotate(&mut rig, &lease, 1, 2).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::InvalidRequest);
    assert!(refusal.message.contains("cluster upgrade"), "{refusal}");
}
