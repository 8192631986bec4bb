$(eval $(call c-program,fizzbuzz,fizzbuzz,main.c add.c blocks.c candidates.c cpus.c crew.c cycle.c output.c \
	ring.c sender.c setting.c stages.c stamp.c stream.c text.c tuner.c))
$(eval $(call c-program,fizzbuzz,fizzbuzz-verify,verify.c))
$(eval $(call c-program,fizzbuzz,fizzbuzz-naive,naive.c))
$(eval $(call rust-program,fizzbuzz,fizzbuzz-naive-rs,fizzbuzz/rust))
$(eval $(call python-program,fizzbuzz,fizzbuzz-naive.py))
$(eval $(call rust-program,fizzbuzz,fizzbuzz-rs,fizzbuzz/rust))
$(eval $(call python-program,fizzbuzz,fizzbuzz.py))
