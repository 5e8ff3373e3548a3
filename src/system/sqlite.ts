// The only file of the stores and indexes that knows the SQLite driver.
import { createRequire } from "node:module";
import type Libsql from "libsql";

export type SqlValue = string | number | null;

export interface Sqlite {
  exec(sql: string): void;
  /** Gives the id of the row inserted, if any was. */
  run(sql: string, ...values: SqlValue[]): number;
  all<Row>(sql: string, ...values: SqlValue[]): Row[];
  get<Row>(sql: string, ...values: SqlValue[]): Row | undefined;
  close(): void;
}

/** Creates the file where there is none. Each distinct statement is prepared once. */
export function openSqlite(path: string): Sqlite {
  const Driver: typeof Libsql = createRequire(import.meta.url)("libsql");
  const database = new Driver(path);
  const statements = new Map<string, Libsql.Statement<[SqlValue[]]>>();
  const prepared = (sql: string) => {
    const statement = statements.get(sql) ?? database.prepare<[SqlValue[]]>(sql);
    statements.set(sql, statement);
    return statement;
  };
  return {
    exec: (sql) => void database.exec(sql),
    run: (sql, ...values) => Number(prepared(sql).run(values).lastInsertRowid),
    all: <Row>(sql: string, ...values: SqlValue[]) => prepared(sql).all(values) as Row[],
    get: <Row>(sql: string, ...values: SqlValue[]) => prepared(sql).get(values) as Row | undefined,
    close() {
      statements.clear();
      database.close();
    },
  };
}
