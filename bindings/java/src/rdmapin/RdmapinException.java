package rdmapin;

/** A refusal, with its cause and its remedy. */
public final class RdmapinException extends RuntimeException {
  private static final long serialVersionUID = 1;

  static final int EBUSY = 16;
  static final int EFAULT = 14;
  static final int EINVAL = 22;
  static final int ELIBACC = 79;

  private final int errno;
  private final String causeId;
  private final String problem;
  private final String remedy;

  RdmapinException(int errno, String causeId, String problem, String remedy) {
    super(causeId + ": " + problem + "\nremedy: " + remedy);
    this.errno = errno;
    this.causeId = causeId;
    this.problem = problem;
    this.remedy = remedy;
  }

  /** Called by the native library. */
  static RdmapinException of(int errno, byte[] causeId, byte[] problem, byte[] remedy) {
    return new RdmapinException(
        errno, Native.text(causeId), Native.text(problem), Native.text(remedy));
  }

  static RdmapinException invalid(String problem, String remedy) {
    return new RdmapinException(EINVAL, "invalid-argument", problem, remedy);
  }

  static RdmapinException inUse(String problem, String remedy) {
    return new RdmapinException(EBUSY, "in-use", problem, remedy);
  }

  /** C would read a negative number as a huge one, and report that instead. */
  static long notNegative(long value, String name) {
    if (value >= 0) return value;
    throw invalid(name + " is negative: " + value, "compute it in longs: 5L << 30, not 5 << 30");
  }

  /** A stable id, such as {@code memlock-limit}, shared with the C library and the command. */
  public String causeId() {
    return causeId;
  }

  /** What went wrong, with the numbers. The message is the cause, this and the remedy. */
  public String problem() {
    return problem;
  }

  public String remedy() {
    return remedy;
  }

  /** Positive, such as 12 for ENOMEM. */
  public int errno() {
    return errno;
  }
}
