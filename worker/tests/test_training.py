import json
from pathlib import Path
from unittest.mock import patch

import torch
from torch.testing import assert_close

from rollgym_worker import attention, scoring
from rollgym_worker.errors import FatalError, UsageError

from . import plain
from .plain import backward

LOSSES = ["cross_entropy", "importance_sampling", "ppo", "cispo", "masked_reinforce"]


class Training(plain.Comparison):
    def test_every_loss_gives_the_plain_gradients(self):
        engine = plain.engine_for("llama")
        for loss in LOSSES:
            with self.subTest(loss):
                self.assert_plain_gradients("llama", engine, loss)

    def test_every_architecture_takes_its_path_and_gives_the_plain_gradients(self):
        for architecture, (_, _, path) in plain.ARCHITECTURES.items():
            with self.subTest(architecture):
                engine = plain.engine_for(architecture)
                network, rest = engine.network, "pages" if engine.network.reads_pages else "rows"
                self.assertEqual("fused" if network.fused else "tree" if network.packs_trees else rest, path)
                self.assert_plain_gradients(architecture, engine)

    def test_alternatives_get_the_gradient_of_cross_entropy_under_every_loss(self):
        adapter = plain.peft_adapter("llama")
        model, engine = plain.plain_model("llama", adapter), plain.engine_for("llama")
        own = {"tokens": [5, 6, 7, 8], "weights": [0, 0, 0.5, 0.25]}
        own["logprobs"] = plain.plain_logprobs(model, own["tokens"]).tolist()
        alternatives = [{"position": 3, "token": 9, "weight": 0.75}, {"position": 2, "token": 1, "weight": 0.5}]
        written_out = [
            {"tokens": [5, 6, 7, 9], "weights": [0, 0, 0, 0.75], "logprobs": [0] * 4},
            {"tokens": [5, 6, 1], "weights": [0, 0, 0.5], "logprobs": [0] * 3},
        ]
        expected = plain.plain_backward(model, [own, *written_out], "cross_entropy")[2]
        for loss in LOSSES:
            with self.subTest(loss):
                learner = plain.learner_on(engine, adapter)
                backward(engine, learner, [own | {"alternatives": alternatives}], loss)
                assert_close(plain.engine_gradients(engine, learner), expected, atol=1e-4, rtol=1e-3)

    def test_the_likeliest_alternatives_are_the_plain_model_s(self):
        for architecture in ("llama", "sliding mistral"):
            with self.subTest(architecture), patch.dict(scoring.LOGITS_AT_ONCE, cpu=3 * plain.VOCABULARY):
                model = plain.plain_model(architecture)
                data = plain.episodes(model)
                result = plain.engine_for(architecture).logprobs({"weights": "base", "data": data, "top": 3})
                for datum, alternatives in zip(data, result["alternatives"], strict=True):
                    likeliest = model(torch.tensor([datum["tokens"]])).logits[0].softmax(-1).topk(3)
                    expected = {
                        (position, token.item()): probability.item()
                        for position, weight in enumerate(datum["weights"])
                        for probability, token in zip(*(part[position - 1] for part in likeliest), strict=True)
                        if weight and token != datum["tokens"][position]
                    }
                    assert_close({(each["position"], each["token"]): each["weight"] for each in alternatives}, expected)

    def test_a_pass_grows_only_where_that_spares_a_shared_prompt(self):
        def passes_for(prompt_of):
            engine = plain.engine_for("llama")
            data = [{"tokens": prompt_of(at) + [at] * 41, "weights": [0] * 41 + [1] * 40} for at in range(1, 7)]
            with (
                patch.object(scoring, "activation_bytes", return_value=scoring.CPU_PASS_BYTES // 100),
                patch.object(engine.network, "tree_hidden", wraps=engine.network.tree_hidden) as tree_hidden,
            ):
                backward(engine, plain.learner_on(engine, None), data, "cross_entropy")
            return tree_hidden.call_count

        self.assertEqual(passes_for(lambda _: [0] * 40), 2)
        self.assertEqual(passes_for(lambda at: [at] * 40), 6)

    def test_checkpointing_and_small_passes_change_nothing(self):
        for architecture in ("qwen3", "granite", "sliding mistral"):
            with self.subTest(architecture), patch.dict(scoring.LOGITS_AT_ONCE, cpu=3 * plain.VOCABULARY):
                engine = plain.engine_for(architecture, gradientCheckpointing=True, microBatchTokens=125)
                self.assert_plain_gradients(architecture, engine)

    def test_the_attention_of_long_sequences_gives_the_plain_gradients(self):
        with patch.object(attention, "MOST_KEPT_WEIGHTS", 0):
            self.assert_plain_gradients("llama", plain.engine_for("llama"))

    def test_bf16_stays_near_the_plain_gradients(self):
        for architecture in ("qwen3", "phi3", "sliding mistral"):
            with self.subTest(architecture):
                engine = plain.engine_for(architecture, precision="bf16")
                self.assertEqual(engine.network.packs_trees, architecture != "sliding mistral")
                self.assert_plain_gradients(architecture, engine, "cross_entropy", tolerance=0.1)

    def test_shared_tokens_are_computed_once_and_unweighted_tails_never(self):
        engine, data = plain.engine_for("llama"), plain.episodes(plain.plain_model("llama"))
        backward(engine, plain.learner_on(engine, None), data)
        needed = {
            tuple(datum["tokens"][:end])
            for datum in data
            for end in range(1, len(datum["tokens"]))
            if any(datum["weights"][end:])
        }
        self.assertEqual(engine.info({})["trainerTokens"], len(needed))

    def test_reusing_what_sampling_computed_gives_the_plain_gradients(self):
        cases = [
            ("llama", {}, "all"),
            ("qwen3", {"microBatchTokens": 30}, "all"),
            ("qwen2", {"reuseMegabytes": 0.12}, "some"),
            ("qwen3", {"reuseMegabytes": 0.12, "gradientCheckpointing": True}, "some"),
            ("llama", {"cacheTokens": 45}, "some"),
            ("llama", {"reuseMegabytes": 0}, "none"),
            ("qwen3", {"precision": "bf16"}, "all"),
        ]
        for architecture, options, share in cases:
            with self.subTest(architecture, **options):
                engine = plain.engine_for(architecture, **options)
                tolerance = 0.1 if "precision" in options else 1e-4
                self.assert_plain_gradients(architecture, engine, "cispo", tolerance, sampled=True)
                reused, trained = (engine.info({})[name] for name in ("reusedTokens", "trainerTokens"))
                self.assertEqual("all" if reused == trained else "some" if reused else "none", share)

    def test_nothing_is_reused_from_before_an_update(self):
        engine = plain.engine_for("llama")
        learner = plain.learner_on(engine, plain.peft_adapter("llama"))
        backward(engine, learner, plain.sampled_episodes(engine, engine.snapshot(learner)))
        data = plain.sampled_episodes(engine, engine.snapshot(learner))
        engine.optim_step({**learner, "learningRate": 0.01})
        before = engine.info({})["reusedTokens"]
        backward(engine, learner, data)
        self.assertEqual(engine.info({})["reusedTokens"], before)

    def test_running_out_of_memory_shrinks_the_pass_and_counts_nothing_twice(self):
        engine = plain.engine_for("llama")
        original, failures = engine.network.tree_hidden, []

        def run_out(_):
            failures.append(1)
            raise torch.OutOfMemoryError("CUDA out of memory.")

        def tree_hidden(plan, rows):
            # The first layer's input gradient comes late, when most of the pass's gradients exist.
            first = next(iter(engine.network.projections.values())).pair[0]
            first._backward_hooks = None
            if plan.tokens.numel() > 130:
                first.register_hook(run_out)
            return original(plan, rows)

        with patch.object(engine.network, "tree_hidden", tree_hidden):
            self.assert_plain_gradients("llama", engine)
        self.assertTrue(failures)

    def test_a_sequence_that_can_never_fit_is_an_error_with_a_mend(self):
        data = plain.episodes(plain.plain_model("llama"))
        for checkpointing, mend in ((False, "Turn on gradient checkpointing"), (None, "Shorten the episodes")):
            engine = plain.engine_for("llama", gradientCheckpointing=checkpointing)
            full = patch.object(engine.network, "tree_hidden", side_effect=RuntimeError("MPS backend out of memory"))
            with full, self.assertRaisesRegex(FatalError, mend):
                backward(engine, plain.learner_on(engine, None), data)

    def test_steps_follow_torchs_adam_and_peft_loads_the_result(self):
        adapter, engine = plain.peft_adapter("qwen2"), plain.engine_for("qwen2")
        model, learner = plain.plain_model("qwen2", adapter), plain.learner_on(engine, adapter)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        adam = torch.optim.Adam(trained, lr=0.01, betas=(0.9, 0.95), eps=1e-12)
        for step in range(3):
            data = plain.episodes(model, seed=step, prompt=8)
            plain.plain_backward(model, data, "cross_entropy")
            norm = torch.nn.utils.clip_grad_norm_(trained, 1.0).item()
            adam.step()
            for half in (data[:4], data[4:]):
                backward(engine, learner, half, "cross_entropy")
            assert_close(engine.optim_step({**learner, "learningRate": 0.01, "clipNorm": 1}), norm, rtol=1e-3, atol=0)
        engine.save({**learner, "folder": (folder := plain.new_folder())})
        tokens = data[0]["tokens"]
        saved = plain.plain_logprobs(plain.plain_model("qwen2", folder), tokens)
        assert_close(saved, plain.plain_logprobs(model, tokens), atol=2e-3, rtol=0)

    def test_a_new_adapter_loads_in_peft_for_every_architecture(self):
        for architecture in plain.ARCHITECTURES:
            with self.subTest(architecture):
                engine, data = plain.engine_for(architecture), plain.episodes(plain.plain_model(architecture), prompt=8)
                learner = plain.learner_on(engine, None)
                before = backward(engine, learner, data)["logprobs"][0]
                engine.optim_step({**learner, "learningRate": 0.01})
                engine.save({**learner, "folder": (folder := plain.new_folder())})
                after = engine.logprobs({"weights": engine.snapshot(learner), "data": data})["logprobs"][0]
                _, expected, _ = plain.plain_backward(plain.plain_model(architecture, folder), data[:1], "ppo")
                assert_close(after, expected[0], atol=1e-4, rtol=0)
                self.assertNotAlmostEqual(sum(after), sum(before), places=2)

    def test_an_adapter_on_some_projections_is_served(self):
        adapter, engine = plain.peft_adapter("llama", targets=("q_proj", "v_proj")), plain.engine_for("llama")
        model = plain.plain_model("llama", adapter)
        data = plain.episodes(model, prompt=8)
        actual = engine.logprobs({"weights": engine.load({"folder": adapter}), "data": data})["logprobs"]
        assert_close(actual, plain.plain_backward(model, data, "ppo")[1], atol=1e-4, rtol=0)

    def test_adapters_that_would_be_served_wrongly_are_refused(self):
        engine = plain.engine_for("llama")
        with self.assertRaisesRegex(UsageError, "does not fit"):
            engine.load({"folder": plain.peft_adapter("phi3")})
        engine.save({**plain.learner_on(engine, None), "folder": (folder := plain.new_folder())})
        config = Path(folder) / "adapter_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"use_dora": True}))
        with self.assertRaisesRegex(UsageError, "use_dora"):
            engine.load({"folder": folder})
