import { defineConfig } from "vitest/config";

const MINUTE = 60_000;

// The time limits only catch hangs: speed is measured in bench/, never in a test.
const suite = (name: string, include: string[], exclude: string[], minutes: number) => ({
  test: { name, include, exclude, testTimeout: minutes * MINUTE, hookTimeout: 20 * MINUTE },
});

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      suite("quick", ["test/**/*.test.ts"], ["test/**/*.slow.test.ts", "test/**/*.skyrl.test.ts"], 5),
      suite("slow", ["test/**/*.slow.test.ts"], [], 20),
      suite("skyrl", ["test/**/*.skyrl.test.ts"], [], 20),
    ],
  },
});
