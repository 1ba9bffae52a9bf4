package rdmapin;

/**
 * Bytes under one key. It is a copy, so its keys are good only while their owner is open.
 *
 * @param remoteAddress what a peer uses for {@code address}
 * @param lkey on verbs it has 32 bits; on io_uring it is the buffer index
 * @param handle the {@code ibv_mr*} or {@code fid_mr*}, which the cache owns
 * @param descriptor libfabric's {@code fi_mr_desc}
 */
public record Segment(long address, long length, long remoteAddress, long lkey, long rkey,
                      long handle, long descriptor) {
  // Where rdmapin_segment has these, counted in words.
  static final int ADDRESS = 0;
  static final int REMOTE_ADDRESS = 2;
  static final int LKEY = 3;
  static final int RKEY = 4;

  static Segment of(long[] words) {
    return new Segment(words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
  }
}
