"""The subgoal wrappers, the Batch behind them, and wrappers that suit an executor's spaces."""
