package rdmapin;

/** The functions of helper.cpp. */
final class Helper {
  static {
    // First, so that the helper shares the jar's copy of librdmapin.
    NativeLibrary.load();
    System.load(System.getProperty("test.helper"));
  }

  private Helper() {}

  static native long openMover(long device);
  static native void closeMover(long mover);
  static native int move(long mover, long[] segment, byte[] bytes, boolean write);
  static native long allocatePd();
  static native int deallocatePd(long pd);
}
