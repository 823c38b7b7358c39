use super::*;

/// A channel whose deadline has passed, and the worker's ends.
fn late_channel() -> (Channel, Link) {
    let [(channel, far_channel), (lifeline, far_lifeline)] =
        [(); 2].map(|()| UnixStream::pair().unwrap());
    channel.set_nonblocking(true).unwrap();
    let mut near = Channel::new(Arc::new(Link { channel, lifeline }));
    near.allow(Duration::ZERO);
    let far = Link {
        channel: far_channel,
        lifeline: far_lifeline,
    };
    (near, far)
}

#[test]
fn a_long_limit_is_kept_to_the_millisecond() {
    // Linux adds a thousandth to each wait, so the last wait must be short.
    for remaining in [Duration::from_secs(150), Duration::MAX] {
        assert_eq!(poll_timeout(remaining), 1000);
    }
    let timeouts = [0, 1, 1_000_000, 1_000_001].map(Duration::from_nanos);
    assert_eq!(timeouts.map(poll_timeout), [0, 1, 1, 2]);
}

#[test]
fn what_a_reaped_worker_has_sent_is_read_even_after_the_deadline() {
    let (mut channel, mut far) = late_channel();
    let error = channel.read(&mut [0]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);

    far.channel.write_all(b"last words").unwrap();
    drop(far);
    channel.link.finish_sending();
    let mut words = [0; 10];
    channel.read_exact(&mut words).unwrap();
    assert_eq!(&words, b"last words");
    // On macOS, setting a socket's own timeout would have failed by now.
    assert_eq!(channel.link.channel.read_timeout().unwrap(), None);
}
