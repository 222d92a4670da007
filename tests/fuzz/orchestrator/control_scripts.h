/* control_scripts.h - the seeds of control.c, which explains their form. */
#pragma once

/* clang-format off */
#define SYNC(node, more) \
    "POST /v1/nodes/" node "/sync {'protocol':1,'boot':1,'session':1,'address':'" node ":1'," \
    "'host':'" node "','rack':'a','room':64,'room_bytes':1073741824,'drives':[{'id':'" node "'," \
    "'path':'/d','capacity_bytes':1073741824,'used_bytes':0,'reserve_bytes':1}]," more "}\n"
#define BLOBS(node, more) \
    "POST /v1/nodes/" node "/outputs {'protocol':1,'boot':1,'session':1,'drives':[{'id':'" node \
    "','dirty_bytes':9,'clean_bytes':0,'wanted_bytes':0,'share_bytes':500000}]," more "}\n"
#define JOIN(node) \
    SYNC(node, "'inventory':'first'") SYNC(node, "'inventory':'done'") \
    BLOBS(node, "'inventory':'first'") BLOBS(node, "'inventory':'done'")
#define CALL(operation, more) \
    "POST /v1/outputs/<output>/" operation " {'view':'v1','uid':0,'request':'#'," more "}\n"
#define CREATE(name, kind) \
    CALL("create", "'parent':<root>,'name':'" name "','kind':" kind ",'mode':420,'gid':0,'node':'n1'")
#define BLOB(blob, ino, path) \
    "'blobs':[{'blob':'" blob "','generation':6,'size':9,'mtime_ns':1,'drive':'n1','present':true," \
    "'published':true,'synced':true,'writing':false,'clean':false,'label':{'output':<output>," \
    "'name':'runs','store':'default','url':'file://^/runs/','owner':0,'ino':" ino ",'path':'" path \
    "','unlinked':false,'mode':420,'uid':0,'gid':0}}]"

static const char opening[] =
    JOIN("n1") JOIN("n2")
    "person PUT /v1/datasets/set {'source':'^/set/'}\n"
    "person POST /v1/datasets/set/pin\n"
    "person PUT /v1/datasets/runs {'source':'^/runs/','output':true,'copies':1}\n"
    "GET /v1/namespace";

/* Sent in this order, every request succeeds. */
static const char *const scripts[] = {
    SYNC("n1", "'users':[{'user':0,'orders':1,'bytes':1}]")
    SYNC("n1", "'reports':[{'id':'<id>','drive':'n1','slots':'1','bytes':1,'order':<order>,"
               "'damaged_stripes':1,'verdict':{'format':'tfrecord','compression':'none',"
               "'samples':2,'fields':{'jpg':2},'counts':{'b.tfrecord':3},'problems':[{"
               "'severity':'error','kind':'k','offset':1,'message':'m','remedy':'r'}]}}]")
    "GET /v1/datasets/set?readers=8\n"
    "GET /v1/datasets/set/verdicts?from=0",

    SYNC("n2", "'wait_ms':0")
    SYNC("n2", "'reports':[{'id':'<id>','drive':'n2','slots':'0','bytes':0,'order':<order>,"
               "'error':{'code':'ESTALE','cause':'c','remedy':'r'}}]")
    "GET /v1/datasets/set/progress?wait_ms=0\n"
    "GET /v1/datasets/set/shards?from=1",

    JOIN("n3") "GET /v1/nodes\nGET /v1/status\nDELETE /v1/nodes/n3?stopped=1",

    "POST /v1/nodes/n2/drain\nGET /v1/term\nPOST /v1/nodes/n2/resume",

    "GET /v1/namespace?after=0&wait_ms=0\n"
    "POST /v1/views/v1/report {'mount':'/m','reason':'r','open':['<uid>'],'used':['<uid>'],"
        "'problems':[{'id':'<id>','url':'u','error':{'code':'EIO'}}]}",

    "person PUT /v1/datasets/b {'source':'^/set/{a,*}.tar','store':'default','stripe_size':65536,"
        "'layout':'whole','copies':2,'format':'raw','share':'public'}\n"
    "person POST /v1/datasets/b@1/stage {'partial':true}",

    "person POST /v1/lists {'text':'^/set/a.tar\\n'}\n"
    "person POST /v1/lists {'text':'^/set/sub/','list':'<list>'}\n"
    "person PUT /v1/datasets/c {'source':'@l','list':'<list>'}\n"
    "POST /v1/datasets/c/refresh",

    "person PATCH /v1/datasets/set {'layout':'mirrored','copies':1,'share':'group','group':'root',"
        "'format':'webdataset'}\n"
    "PATCH /v1/datasets/set {'owner':'root','share':'public'}\n"
    "person GET /v1/datasets",

    "person POST /v1/datasets/set/pin {'for_ms':60000,'partial':true}\n"
    "person GET /v1/quota\n"
    "POST /v1/datasets/set/verify\n"
    "POST /v1/datasets/set/unpin {'user':'root'}",

    "person PUT /v1/datasets/set/leases/j {'partial':false}\n"
    "person DELETE /v1/datasets/set/leases/j",

    "POST /v1/gateways/g1/report {'endpoint':'http://g1:1','open':['<uid>'],'used':[],"
        "'traffic':{'age_ms':1,'read_bytes':1}}\n"
    "person POST /v1/s3-credentials {'rotate':true,'host':'g1'}\n"
    "GET /v1/namespace\n"
    "POST /v1/s3-credentials/revoke {'user':'root'}\n"
    "POST /v1/gateways/g1/report {'leaving':true}",

    SYNC("n1", "'traffic':{'age_ms':9,'staged_bytes':1,'served_bytes':2,'uploaded_bytes':3}")
    "person GET /v1/overview?match=s&offset=0&span_s=3600\n"
    "person POST /v1/dashboard/links {'for_ms':1000}\n"
    "person DELETE /v1/dashboard/links",

    "POST /v1/jobs/check {'request':'dataset=set','user':7,'group':7}\n"
    "PUT /v1/jobs/12 {'request':'dataset=set output=runs/12 wait=1h','user':0,'running':true,"
        "'array':11,'node':'n1'}\n"
    "GET /v1/jobs/12?wait_ms=0\n"
    "GET /v1/jobs?user=7\n"
    "POST /v1/jobs/12/end {'node':'n1'}",

    CREATE("a%20b", "'file'")
    CALL("allow", "'ino':<ino>,'size':9")
    CALL("commit", "'ino':<ino>,'blob':'<draft>','generation':5,'size':9,'mtime_ns':1,"
                   "'nodes':['n1'],'synced':true,'release':true")
    BLOBS("n1", BLOB("<draft>", "<ino>", "a%20b"))
    BLOBS("n1", "'wait_ms':0")
    BLOBS("n1", "'results':[{'order':<order>,'error':null,'etag':'e','size':9,'generation':6}]")
    "POST /v1/datasets/runs/flush?wait_ms=0 {'overwrite':false}",

    CREATE("d", "'folder'")
    CALL("rename", "'parent':<root>,'name':'log.txt','new_parent':<ino>,'new_name':'l','flags':0")
    CALL("rename", "'parent':<root>,'name':'d','new_parent':<root>,'new_name':'e','flags':1")
    CALL("readdir", "'ino':<root>,'after':'','limit':10")
    BLOBS("n2", "'results':[{'order':<order>,'error':{'code':'EEXIST','cause':'c'}}]")
    "POST /v1/datasets/runs/flush?wait_ms=0 {'overwrite':true,'under':'e'}",

    CALL("lookup", "'parent':<root>,'name':'a%20b'")
    CALL("link", "'ino':<ino>,'parent':<root>,'name':'h'")
    CALL("setattr", "'ino':<ino>,'mode':384,'gid':7,'atime_ns':1,'mtime_ns':2")
    CALL("open", "'ino':<ino>,'write':true,'truncate':true,'node':'n2'")
    "POST /v1/views/v1/outputs {'boot':1,'writing':[<ino>],'reading':['<blob>']}\n"
    CALL("getattr", "'ino':<ino>")
    CALL("remove", "'parent':<root>,'name':'h','folder':false"),

    CREATE("s", "'link','target':'a'")
    BLOBS("n1", BLOB("#", "77", "lost/found"))
    CALL("statfs", "'ino':<root>")
    "PATCH /v1/datasets/runs {'copies':2}\n"
    "POST /v1/datasets/runs/refresh\n"
    "GET /v1/datasets/runs",
};
/* clang-format on */
