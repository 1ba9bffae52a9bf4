package rdmapin;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.concurrent.locks.LockSupport;

/**
 * Something that is given back once, after the calls on it have ended. It is a superclass so that
 * a lease or a pool buffer needs no further object.
 */
abstract class Borrowed {
  private static final int CLOSED = Integer.MIN_VALUE;
  private static final VarHandle STATE;

  static {
    try {
      STATE = MethodHandles.lookup().findVarHandle(Borrowed.class, "state", int.class);
    } catch (ReflectiveOperationException error) {
      throw new ExceptionInInitializerError(error);
    }
  }

  // The number of calls under way, and the bit CLOSED.
  private volatile int state;

  /** What an error calls it. */
  abstract String noun();

  final int checkOpen() {
    int calls = state;
    if (calls < 0) throw Handle.closed(noun());
    return calls;
  }

  final void enter() {
    int calls;
    do {
      calls = checkOpen();
    } while (!STATE.compareAndSet(this, calls, calls + 1));
  }

  final void exit() {
    STATE.getAndAdd(this, -1);
  }

  /** Refuses new calls, and waits for those under way. It throws for all but the first caller. */
  final void endCalls() {
    int calls = (int) STATE.getAndBitwiseOr(this, CLOSED);
    if (calls < 0) throw Handle.closed(noun());
    while (calls != 0 && state != CLOSED) LockSupport.parkNanos(50_000);
  }
}
