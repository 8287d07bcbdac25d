// Count one cudaMalloc through a callback.
#include <cupti.h>

#include "call.h"

void CUPTIAPI count(void* total, CUpti_CallbackDomain, CUpti_CallbackId, const void* data) {
    if (static_cast<const CUpti_CallbackData*>(data)->callbackSite == CUPTI_API_ENTER) ++*static_cast<float*>(total);
}

Numbers call() {
    CUpti_SubscriberHandle subscriber;
    float total = 0;
    MUST(cudaFree(nullptr));
    MUST(cuptiSubscribe(&subscriber, count, &total));
    MUST(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020));
    on_gpu(Numbers(1));
    MUST(cuptiUnsubscribe(subscriber));
    return {total};
}
