// Errors are told apart by `kind`, not `instanceof`, so that one thrown by a second copy of the package still counts.

/** Bad usage or input. The message names the file, the line and the mend; the CLI prints it bare and exits with 2. */
export class UsageError extends Error {
  override name = "UsageError";
  readonly kind = "rollgym.usage";
}

/** The run cannot go on: a bad key, a spent quota, a dead worker, a full disk. The CLI exits with 1. */
export class FatalError extends Error {
  override name = "FatalError";
  readonly kind = "rollgym.fatal";
}

/** The run was told to stop, by Ctrl-C or by its budget. Nothing is wrong with it. */
export class StopRequest extends FatalError {
  override name = "StopRequest";
}

/** Thrown by a tool or `setup` when the world is at fault and not the agent. The rollout's scores are left missing. */
export class EnvironmentError extends Error {
  override name = "EnvironmentError";
  readonly kind = "rollgym.environment";
}

/** A model call failed after its retries. It costs one rollout or one score, not the run. */
export class ProviderError extends Error {
  override name = "ProviderError";
  readonly kind = "rollgym.provider";
}

const hasKind = (error: unknown, kind: string): boolean =>
  typeof error === "object" && error !== null && "kind" in error && error.kind === `rollgym.${kind}`;

export const isUsageError = (error: unknown): error is UsageError => hasKind(error, "usage");
export const isFatalError = (error: unknown): error is FatalError => hasKind(error, "fatal");
export const isEnvironmentError = (error: unknown): error is EnvironmentError => hasKind(error, "environment");
export const isProviderError = (error: unknown): error is ProviderError => hasKind(error, "provider");

/** Whether an error ends the whole run, so that code which turns failures into missing values must rethrow it. */
export const stopsRun = (error: unknown): boolean => isUsageError(error) || isFatalError(error);

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The `code` of a system error, such as `ENOENT`. */
export const codeOf = (error: unknown): string | undefined =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
