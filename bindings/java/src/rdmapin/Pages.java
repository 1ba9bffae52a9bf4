package rdmapin;

/** The pages of an arena or pool. A named size fails rather than degrade. */
public enum Pages {
  // In the order of RDMAPIN_PAGES_*.

  /** The first that works of 1 GiB, 2 MiB, transparent and base pages. */
  AUTO,
  BASE,
  TRANSPARENT,
  HUGE_2M,
  HUGE_1G
}
